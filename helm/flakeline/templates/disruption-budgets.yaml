{{- range $service, $own := include "flakeline.services" . | fromYaml }}
{{- if $own.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "flakeline.metadata" (list $ $service) | nindent 2 }}
spec:
  maxUnavailable: {{ $own.disruptionBudget.maxUnavailable }}
  # An outage of Kafka or ClickHouse makes every pod unready, and should not also stop a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "flakeline.componentSelector" (list $ $service) | nindent 6 }}
{{- end }}
{{- end }}
