{{- range $service, $own := include "flakeline.services" . | fromYaml }}
{{- if $own.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "flakeline.metadata" (list $ $service) | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "flakeline.name" $ }}-{{ $service }}
  minReplicas: {{ max 1 $own.replicas }}
  maxReplicas: {{ max $own.replicas $own.autoscaling.maxReplicas }}
  metrics:
    {{- if has $service (list "api" "collector") }}
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ $own.autoscaling.targetCpu }}}
    {{- else }}
    - type: Pods
      pods:
        metric: {name: flakeline_consumer_lag_messages}
        target: {type: AverageValue, averageValue: {{ int $own.autoscaling.targetLag | quote }}}
    {{- end }}
  behavior:
    # Each change moves partitions, whose new owner must fill its cache again.
    scaleDown: {stabilizationWindowSeconds: 600}
{{- end }}
{{- end }}
