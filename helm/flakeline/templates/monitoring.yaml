{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- $metadata := include "flakeline.metadata" (list . "metrics") | fromYaml }}
  {{- merge $metadata (pick .Values.serviceMonitor "labels") | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "flakeline.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval | quote }}
      # The labels that the dashboards and alerts expect, whatever the release is called.
      relabelings:
        - {action: replace, targetLabel: job, replacement: flakeline}
        - action: replace
          targetLabel: service
          sourceLabels: [__meta_kubernetes_service_label_app_kubernetes_io_component]
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- $metadata := include "flakeline.metadata" (list . "alerts") | fromYaml }}
  {{- merge $metadata (pick .Values.prometheusRule "labels") | toYaml | nindent 2 }}
spec:
  {{- .Files.Get "files/prometheus/alerts.yml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/grafana/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- $metadata := include "flakeline.metadata" (list $ "dashboard") | fromYaml }}
  {{- $_ := set $metadata "name" (printf "%s-%s" $metadata.name (base $path | trimSuffix ".json" | kebabcase)) }}
  {{- merge $metadata (pick $.Values.dashboards "labels" "annotations") | toYaml | nindent 2 }}
data:
  # The sidecar puts every application's dashboards in one folder.
  flakeline-{{ base $path }}: |
    {{- $.Files.Get $path | nindent 4 }}
{{- end }}
{{- end }}
