{{- if and (ne .Release.Namespace "slipway") (not (lookup "v1" "Namespace" "" "slipway")) }}
# It holds the machine records, which must outlast the release.
apiVersion: v1
kind: Namespace
metadata:
  name: slipway
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
