{{/*
Sorts the CRDs into those that the release writes (`own`) and the names of those that it leaves alone (`foreign`), as
JSON. The rule is that of `tenon install-crds`: a stored CRD is Tenon's if each of its schemas has Tenon's title.
*/}}
{{- define "tenon.sh/crds" -}}
{{- if not (or .Values.overwrite (lookup "v1" "Namespace" "" "kube-system")) }}
{{- fail "the chart cannot see the cluster, so it cannot tell whether Karpenter's CRDs are installed. If they are not, set overwrite=true" }}
{{- end }}
{{- $own := list }}
{{- $foreign := list }}
{{- range $file := list "common" .Values.provider }}
{{- range $.Files.Get (printf "definitions/%s.yaml" $file) | splitList "\n---\n" | compact }}
{{- $crd := fromYaml . }}
{{- if not $crd.metadata }}
{{- fail (printf "definitions/%s.yaml holds no CRD. It may be a symbolic link that was checked out as a file" $file) }}
{{- end }}
{{- $isOwn := true }}
{{- if not $.Values.overwrite }}
{{- $title := (first $crd.spec.versions).schema.openAPIV3Schema.title }}
{{- range lookup $crd.apiVersion $crd.kind "" $crd.metadata.name | dig "spec" "versions" list }}
{{- if ne (dig "schema" "openAPIV3Schema" "title" "" .) $title }}{{ $isOwn = false }}{{ end }}
{{- end }}
{{- end }}
{{- if $isOwn }}{{ $own = append $own $crd }}{{ else }}{{ $foreign = append $foreign $crd.metadata.name }}{{ end }}
{{- end }}
{{- end }}
{{- dict "own" $own "foreign" $foreign | toJson }}
{{- end }}
