apiVersion: 1
providers:
  - name: holdfast
    options: { path: /etc/holdfast }
