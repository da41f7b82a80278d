{{/* Short enough for the longest suffix. */}}
{{- define "flakeline.name" -}}
{{- $name := contains "flakeline" .Release.Name | ternary .Release.Name (printf "%s-flakeline" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "flakeline.selector" -}}
app.kubernetes.io/name: flakeline
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "flakeline.labels" -}}
{{ include "flakeline.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Takes (list ROOT COMPONENT), as do the two after it. */}}
{{- define "flakeline.componentSelector" -}}
{{ include "flakeline.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "flakeline.componentLabels" -}}
{{ include "flakeline.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "flakeline.metadata" -}}
name: {{ include "flakeline.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "flakeline.componentLabels" . | nindent 2 }}
{{- end -}}

{{/* Each service's values, over the defaults. */}}
{{- define "flakeline.services" -}}
{{- range $service := list "api" "collector" "scorer" "classifier" "notifier" "expiry" }}
{{ $service }}: {{ mergeOverwrite (deepCopy $.Values.defaults) (get $.Values.services $service | default dict) | toJson }}
{{- end }}
{{- end -}}

{{- define "flakeline.config" -}}
{{- $http := dict "listen" "0.0.0.0:7680" -}}
{{- with .Values.ingress -}}
{{- if and .enabled (not (dig "http" "public_url" "" $.Values.config)) -}}
{{- $_ := set $http "public_url" (printf "%s://%s" (ternary "https" "http" .tls) .host) -}}
{{- end -}}
{{- end -}}
{{- mergeOverwrite (deepCopy .Values.config) (dict "http" $http) | toToml -}}
{{- end -}}

{{/* A pod template. Takes (list ROOT SUBCOMMAND VALUES). */}}
{{- define "flakeline.pod" -}}
{{- $root := index . 0 }}{{ $command := index . 1 }}{{ $own := index . 2 }}
{{- $serves := ne $command "migrate" -}}
metadata:
  labels:
    {{- merge (include "flakeline.componentLabels" (list $root $command) | fromYaml) $own.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict "checksum/config" (include "flakeline.config" $root | sha256sum)) $own.podAnnotations | toYaml | nindent 4 }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    {{- toYaml $root.Values.podSecurityContext | nindent 4 }}
  {{- $placement := pick $own "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- $_ := set $placement "serviceAccountName" $root.Values.serviceAccountName }}
  {{- range $key, $value := set $placement "imagePullSecrets" $root.Values.image.pullSecrets }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  {{- if $serves }}
  terminationGracePeriodSeconds: 40
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "flakeline.componentSelector" (list $root $command) | nindent 10 }}
  {{- else }}
  restartPolicy: Never
  {{- end }}
  containers:
    - name: {{ $command }}
      image: {{ printf "%s:%s" $root.Values.image.repository ($root.Values.image.tag | default $root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $root.Values.image.pullPolicy }}
      args: [{{ $command }}, --config, /etc/flakeline/flakeline.toml]
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        {{- toYaml $root.Values.securityContext | nindent 8 }}
      resources:
        {{- toYaml $own.resources | nindent 8 }}
      env:
        {{- range $key, $_ := $root.Values.secrets }}
        - name: FLAKELINE_{{ $key | replace "." "__" | upper }}_FILE
          value: /run/flakeline/{{ $key }}
        {{- end }}
        {{- range $root.Values.env }}
        - {{ toJson . }}
        {{- end }}
      {{- with $root.Values.envFrom }}
      envFrom: {{ toJson . }}
      {{- end }}
      volumeMounts:
        - {name: config, mountPath: /etc/flakeline, readOnly: true}
        {{- if $root.Values.secrets }}
        - {name: secrets, mountPath: /run/flakeline, readOnly: true}
        {{- end }}
      {{- if $serves }}
      ports:
        - {name: http, containerPort: 7680}
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 2
        failureThreshold: 90
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 15
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 5
        timeoutSeconds: 3
      {{- end }}
      {{- if has $command (list "api" "collector") }}
      # Requests keep coming until the ingress has learnt that the pod is going.
      lifecycle:
        preStop:
          exec: {command: [sleep, "5"]}
      {{- end }}
  volumes:
    - name: config
      configMap:
        name: {{ include "flakeline.name" $root }}-{{ ternary "config" "migrate" $serves }}
    {{- with $root.Values.secrets }}
    - name: secrets
      projected:
        defaultMode: 288 # 0440
        sources:
          {{- range $key, $from := . }}
          - secret:
              name: {{ $from.name | quote }}
              items: [{key: {{ $from.key | quote }}, path: {{ $key }}}]
          {{- end }}
    {{- end }}
{{- end -}}
