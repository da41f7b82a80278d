{{- range $service, $_ := include "flakeline.services" . | fromYaml }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "flakeline.metadata" (list $ $service) | nindent 2 }}
spec:
  {{- if not (has $service (list "api" "collector")) }}
  # Only for Prometheus, which must also find a worker that is in trouble.
  clusterIP: None
  publishNotReadyAddresses: true
  {{- end }}
  selector:
    {{- include "flakeline.componentSelector" (list $ $service) | nindent 4 }}
  ports:
    - {name: http, port: 7680, targetPort: http}
{{- end }}
