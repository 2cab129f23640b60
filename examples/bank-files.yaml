# Payments go to the bank signed and encrypted. Its statements are taken only with its signature.
# Needs the broker of retry.yaml, and the Secrets bank-sftp, bank-pgp with publicKey, and our-pgp with privateKey.
apiVersion: weir.dev/v1alpha1
kind: IntegrationFlow
metadata: {name: bank-payments}
spec:
  from:
    amqp: {broker: main, queue: payments}
  steps:
    - name: seal
      encode: {as: pgp, encrypt: {secretName: bank-pgp}, sign: {secretName: our-pgp}}
    - name: upload
      sftp:
        url: sftp://sftp.bank.example.com/inbox
        secretName: bank-sftp
        knownHosts: SHA256:2RZy9pWVe6l6n6FcK1fKDebgNacJ1bQ3w1YoZVLcO0k
        fileName: "pain-${ header.JMSMessageID }.xml.pgp"
        overwrite: true   # a retry encrypts to other bytes
---
apiVersion: weir.dev/v1alpha1
kind: IntegrationFlow
metadata: {name: bank-statements}
spec:
  from:
    sftp:
      url: sftp://sftp.bank.example.com/outbox
      secretName: bank-sftp
      knownHosts: SHA256:2RZy9pWVe6l6n6FcK1fKDebgNacJ1bQ3w1YoZVLcO0k
      pattern: "*.pgp"
  steps:
    - name: open
      decode: {as: pgp, decrypt: {secretName: our-pgp}, verify: {secretName: bank-pgp}}
    - name: publish
      amqp: {broker: main, queue: statements}
