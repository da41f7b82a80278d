{{- range $service, $own := include "flakeline.services" . | fromYaml }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "flakeline.metadata" (list $ $service) | nindent 2 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "flakeline.componentSelector" (list $ $service) | nindent 6 }}
  template:
    {{- include "flakeline.pod" (list $ $service $own) | nindent 4 }}
{{- end }}
