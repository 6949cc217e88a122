apiVersion: v1
kind: ConfigMap
metadata: {name: rules}
data:
  shop.yaml: |
    domain: shop
