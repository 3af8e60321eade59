{{- $part := list $ "agent" }}
apiVersion: v1
kind: Service
metadata: {{- include "gradmesh.metadata" $part | nindent 2 }}
spec:
  clusterIP: None
  # An agent is not ready while the orchestrator is down, but training goes on, and its name must resolve.
  publishNotReadyAddresses: true
  selector: {{- include "gradmesh.labels" $part | nindent 4 }}
  ports:
    - {name: grpc, port: 7401, appProtocol: tcp}
    - {name: http, port: 7480}

{{- /* A misspelt site would silently go without its rules. */}}
{{- $sites := list }}
{{- range until (int .Values.agents.count) }}{{ $sites = append $sites (printf "site-%d" .) }}{{ end }}
{{- range $site, $_ := .Values.agents.sites }}
{{- if not (has $site $sites) }}{{ fail (printf "agents.sites names %s, and the sites are %s" $site (join ", " $sites)) }}{{ end }}
{{- end }}

{{- /* The pods of one StatefulSet share their Secrets, so each site has a StatefulSet of its own. */}}
{{- range $index, $site := $sites }}
{{- $name := printf "%s-agent-%d" $.Release.Name $index }}
{{- $agent := deepCopy $.Values.agents }}
{{- range $key, $value := dig "sites" $site dict $.Values.agents }}{{ $_ := set $agent $key $value }}{{ end }}
{{- $data := $agent.data }}
{{- $claims := dict "state" $agent.state }}
{{- if not $data.volume }}{{ $_ := set $claims "data" $data.claim }}{{ end }}
{{- /* A claim that exists already is used as it is, whoever made it. */}}
{{- range $kind, $claim := $claims }}
{{- if not (lookup "v1" "PersistentVolumeClaim" $.Release.Namespace (printf "%s-%s" $kind $name)) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $kind }}-{{ $name }}
  labels: {{- include "gradmesh.labels" $part | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec: {{ toJson $claim }}
{{- end }}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "gradmesh.labels" $part | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ $.Release.Name }}-agent
  selector:
    matchLabels:
      {{- include "gradmesh.labels" $part | nindent 6 }}
      gradmesh/site: {{ $site }}
  template:
    metadata:
      labels:
        {{- include "gradmesh.labels" $part | nindent 8 }}
        gradmesh/site: {{ $site }}
    spec:
      {{- include "gradmesh.pod" $part | nindent 6 }}
      {{- with $agent.pod }}{{ toYaml . | nindent 6 }}{{ end }}
      containers:
        - {{- include "gradmesh.container" $part | nindent 10 }}
          env:
            - {name: GRADMESH_STATE, value: /var/lib/gradmesh}  # here, so that `gradmesh approvals` finds it too
          args:
            - agent
            - --identity=/run/gradmesh/{{ $site }}.pem
            - --data=/data/rows.{{ $data.extension }}
            - --orchestrator={{ $.Release.Name }}-orchestrator:7400
            - --listen={{ $.Values.bind }}:7401
            - --advertise={{ $name }}-0.{{ $.Release.Name }}-agent:7401
            - --http={{ $.Values.bind }}:7480
            - --token-file=/run/token/token
            {{- with $agent.operators }}
            - {{ printf "--operators=%s" (join "," .) | quote }}
            {{- end }}
            {{- if $agent.approve }}
            - --approve
            {{- end }}
            {{- range $agent.args }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7401}
            - {name: http, containerPort: 7480}
          resources: {{ toJson $agent.resources }}
          volumeMounts:
            {{- include "gradmesh.mounts" $part | nindent 12 }}
            - {name: identity, mountPath: /run/gradmesh, readOnly: true}
            - name: data
              readOnly: true
              {{- if $data.volume }}
              subPath: {{ $site }}.{{ $data.extension }}
              mountPath: /data/rows.{{ $data.extension }}
              {{- else }}
              mountPath: /data
              {{- end }}
      volumes:
        {{- include "gradmesh.volumes" $part | nindent 8 }}
        - {name: identity, secret: {secretName: {{ printf "%s-%d" $agent.secret $index | quote }}, defaultMode: 288}}
        {{- range $kind, $_ := $claims }}
        - {name: {{ $kind }}, persistentVolumeClaim: {claimName: {{ $kind }}-{{ $name }}}}
        {{- end }}
        {{- with $data.volume }}
        - {{ toJson (merge (dict "name" "data") .) | replace "SITE" $site }}
        {{- end }}
{{- end }}
