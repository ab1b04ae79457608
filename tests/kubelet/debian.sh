#!/usr/bin/env bash
# For the other scripts of this test to source, after tests/provide.sh.

# shellcheck disable=SC2154 # tests/provide.sh sets it.
kept="$cache/kubelet-test"

# debian NAME VARIANT PACKAGES
# Makes a Debian root file system in $kept/NAME, unless the one that is there was made of the same packages.
# The variant `extract` only unpacks the packages and what they depend on.
debian() {
  local folder=$kept/$1 recipe="$2 $3"
  [[ -e $folder.recipe && $(<"$folder.recipe") == "$recipe" ]] && return
  echo "Making the Debian root file system '$1'"
  rm -rf --one-file-system "$folder" "$folder.recipe"
  mkdir -p "$kept"
  unshare --mount mmdebstrap --quiet --mode=root --variant="$2" --include="$3" bookworm "$folder"
  echo "$recipe" >"$folder.recipe"
}
