apiVersion: weir.dev/v1alpha1
kind: FlowTest
metadata: {name: shop-webhook}
spec:
  flow: shop-webhook
  cases:
    - name: a new order is queued, and other topics are not
      messages:
        - json: {id: 7}
          headers: {X-Shopify-Topic: orders/create, X-Shopify-Webhook-Id: w-1}
          expect: {status: 202}
        - json: {id: 8}
          headers: {X-Shopify-Topic: products/update, X-Shopify-Webhook-Id: w-2}
      calls:
        - {step: queue, json: {id: 7}, headers: {JMSMessageID: w-1}}
