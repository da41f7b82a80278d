{{- if .Values.migration.enabled }}
# The job has its own copy of the configuration, because hooks run before the release's is written.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "flakeline.metadata" (list . "migrate") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  flakeline.toml: |
    {{- include "flakeline.config" . | nindent 4 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "flakeline.metadata" (list . "migrate") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  activeDeadlineSeconds: {{ int .Values.migration.deadlineSeconds }}
  template:
    {{- include "flakeline.pod" (list . "migrate" .Values.defaults) | nindent 4 }}
{{- end }}
