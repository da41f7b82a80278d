{{- with .Values.ingress }}
{{- if .enabled }}
{{- $host := required "set ingress.host" .host | quote }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "flakeline.metadata" (list $ "api") | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tls }}
  tls:
    - hosts: [{{ $host }}]
      {{- with .tlsSecretName }}
      secretName: {{ quote . }}
      {{- end }}
  {{- end }}
  rules:
    - host: {{ $host }}
      http:
        paths:
          - path: /v1/uploads
            pathType: Exact
            backend:
              service: {name: {{ include "flakeline.name" $ }}-collector, port: {name: http}}
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "flakeline.name" $ }}-api, port: {name: http}}
{{- end }}
{{- end }}
