apiVersion: v1
kind: Service
metadata:
  {{- include "slipway.metadata" (list $ "api") | nindent 2 }}
spec:
  selector:
    {{- include "slipway.labels" (list $ "api") | nindent 4 }}
  ports: [{ name: http, port: 8080, targetPort: http }]
