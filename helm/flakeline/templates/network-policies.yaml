{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "flakeline.metadata" (list $ "all") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "flakeline.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  {{- with .monitoring }}
  ingress:
    - ports: [{port: 7680}]
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
  {{- with .egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "flakeline.metadata" (list $ "clients") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "flakeline.selector" $ | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [api, collector]}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7680}]
      {{- with .clients }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
