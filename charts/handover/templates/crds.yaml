{{- /* A template, since Helm never upgrades what is in a chart's crds folder. */ -}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/hostdrains.yaml" }}
---
{{ .Files.Get "files/hostfleets.yaml" }}
{{- end }}
