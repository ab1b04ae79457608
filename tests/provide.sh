#!/usr/bin/env bash
# For other scripts to source.

cache="${XDG_CACHE_HOME:-$HOME/.cache}/tenon"

# provide PROGRAM [--conda PACKAGE] [--debian PACKAGE] [--unpack-debian PACKAGE]
# Puts the program on PATH. If it is missing, the first source that can be used here installs it.
# --unpack-debian is for a package whose installation would start a service.
provide() {
  local program=$1
  shift
  export PATH="$PATH:$cache/$program/bin:$cache/$program/usr/bin"
  until command -v "$program" >/dev/null; do
    if [[ $# -eq 0 ]]; then
      echo "$program is needed: put it on PATH" >&2
      return 1
    elif [[ $1 == --conda ]] && command -v micromamba >/dev/null; then
      micromamba create --yes --quiet --prefix "$cache/$program" --override-channels --channel conda-forge "$2"
    elif [[ $1 == --debian && $EUID -eq 0 ]] && command -v apt-get >/dev/null; then
      apt-get update --quiet
      apt-get install --yes --quiet --no-install-recommends "$2"
    elif [[ $1 == --unpack-debian ]] && command -v apt-get >/dev/null; then
      [[ $EUID -ne 0 ]] || apt-get update --quiet
      mkdir -p "$cache/$program"
      (cd "$cache/$program" && apt-get download --quiet "$2" && dpkg-deb --extract ./*.deb . && rm ./*.deb)
    fi
    shift 2
  done
}
