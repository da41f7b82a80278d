apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "flakeline.metadata" (list . "config") | nindent 2 }}
data:
  flakeline.toml: |
    {{- include "flakeline.config" . | nindent 4 }}
