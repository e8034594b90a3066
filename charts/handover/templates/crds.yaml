{{- /* A template, since Helm never upgrades what is in a chart's crds folder. */ -}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/hostdrains.yaml" | required "files/hostdrains.yaml is missing: it is a link, which this copy of the chart has lost" }}
---
{{ .Files.Get "files/hostfleets.yaml" | required "files/hostfleets.yaml is missing: it is a link, which this copy of the chart has lost" }}
{{- end }}
