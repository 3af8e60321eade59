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
{{- if not (or $data.volume $agent.database) }}{{ $_ := set $claims "data" $data.claim }}{{ end }}
{{- if $agent.database }}
{{- if contains ":" $agent.database }}{{ fail (printf "%s: `database` names a Secret; put the URL in that Secret, under the key `url`" $site) }}{{ end }}
{{- if not $agent.query }}{{ fail (printf "%s has a `database`, so give it a `query` too" $site) }}{{ end }}
{{- if and $.Values.networkPolicy.enabled (not $agent.egress) }}{{ fail (printf "the network policy would keep %s from its database; give it `egress`" $site) }}{{ end }}
{{- end }}
{{- if and $.Values.networkPolicy.enabled $agent.egress }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "gradmesh.labels" $part | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "gradmesh.labels" $part | nindent 6 }}
      gradmesh/site: {{ $site }}
  policyTypes: [Egress]
  egress: {{ toJson $agent.egress }}
{{- end }}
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
            {{- with $agent.database }}
            - {name: GRADMESH_DATA, valueFrom: {secretKeyRef: {name: {{ replace "SITE" $site . | quote }}, key: url}}}
            {{- end }}
          args:
            - agent
            - --identity=/run/gradmesh/{{ $site }}.pem
            {{- if not $agent.database }}
            - --data=/data/rows.{{ $data.extension }}
            {{- end }}
            {{- /* Kubernetes reads $(NAME) as a variable, and $$ as one $. */}}
            {{- with $agent.query }}
            - {{ printf "--query=%s" . | replace "$" "$$" | quote }}
            {{- end }}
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
            {{- if not $agent.database }}
            - name: data
              readOnly: true
              {{- if $data.volume }}
              subPath: {{ $site }}.{{ $data.extension }}
              mountPath: /data/rows.{{ $data.extension }}
              {{- else }}
              mountPath: /data
              {{- end }}
            {{- end }}
      volumes:
        {{- include "gradmesh.volumes" $part | nindent 8 }}
        - {name: identity, secret: {secretName: {{ printf "%s-%d" $agent.secret $index | quote }}, defaultMode: 288}}
        {{- range $kind, $_ := $claims }}
        - {name: {{ $kind }}, persistentVolumeClaim: {claimName: {{ $kind }}-{{ $name }}}}
        {{- end }}
        {{- if and $data.volume (not $agent.database) }}
        - {{ toJson (merge (dict "name" "data") $data.volume) | replace "SITE" $site }}
        {{- end }}
{{- end }}
