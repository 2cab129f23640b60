# Takes Shopify's signed webhooks, and queues each order under its delivery's ID.
# Needs the broker of retry.yaml, and the Secret shopify with the key secret.
apiVersion: weir.dev/v1alpha1
kind: IntegrationFlow
metadata: {name: shop-webhook}
spec:
  from:
    http:
      port: 8080
      path: /webhooks/shopify
      auth:
        hmac: {secretName: shopify, style: Shopify}
      allowedHeaders: [X-Shopify-Topic, X-Shopify-Webhook-Id]
  steps:
    - when: header['X-Shopify-Topic'] != 'orders/create'
      stop: {}
    - setHeaders: {JMSMessageID: "${ header['X-Shopify-Webhook-Id'] }"}
    - name: queue
      amqp: {broker: main, queue: shop-orders}
