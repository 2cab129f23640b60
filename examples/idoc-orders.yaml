# ORDERS05 IDocs become a shop's JSON, and the shop's orders become namespaced XML that is valid against its XSD.
# Needs the broker of retry.yaml.
apiVersion: weir.dev/v1alpha1
kind: IntegrationFlow
metadata: {name: idoc-to-shop}
spec:
  parameters:
    values: {shop: "https://shop.example.com", queue: idocs}
  valueMaps:
    units: {configMap: order-mapping, key: units.csv, from: sap, to: shop}
  from:
    amqp: {broker: main, queue: "${ param.queue }"}
  steps:
    - split: {over: xpath('/ORDERS05/IDOC'), call: order}
  processes:
    order:
      - name: map
        catch: reject
        setBody:
          json:
            number: ${ xml.IDOC.E1EDK01.BELNR | strip_zeros }
            date: ${ xpath('/IDOC/E1EDK03[IDDAT="012"]/DATUM') | date('%F') }
            currency: ${ xml.IDOC.E1EDK01.CURCY }
            customer: ${ xpath('/IDOC/E1EDKA1[PARVW="AG"]/PARTN') | strip_zeros }
            shipTo:
              $if: xpath('/IDOC/E1EDKA1[PARVW="WE"]') is defined
              $then: ${ xpath('/IDOC/E1EDKA1[PARVW="WE"]/NAME1') }
            items:
              $each: xml.IDOC.E1EDP01
              $as: item
              $do:
                sku: ${ xpath('E1EDP19[QUALF="002"]/IDTNR', item) | strip_zeros }
                quantity: ${ item.MENGE | number }
                unit: ${ lookup('units', item.MENEE) }
                amount: ${ item.NETWR | number }
      - name: shop
        http: {url: "${ param.shop }/orders"}
    reject:   # one bad IDoc does not stop the others
      - setHeaders: {Cause: "${ error.message }"}
      - name: rejected
        amqp: {broker: main, queue: "${ param.queue }.rejected"}
      - stop: {}
---
apiVersion: weir.dev/v1alpha1
kind: IntegrationFlow
metadata: {name: shop-to-erp}
spec:
  valueMaps:
    units: {configMap: order-mapping, key: units.csv, from: shop, to: sap}
  from:
    amqp: {broker: main, queue: shop-orders}
  steps:
    - setBody:
        xml: |
          <Order xmlns="urn:example:erp:orders">
            <Number>${ json.number | add_zeros(10) }</Number>
            <Date>${ json.date | date('%Y%m%d') }</Date>
            <Partner role="AG">${ json.customer | add_zeros(10) }</Partner>
            {% if json.shipTo is defined %}
            <Partner role="WE">${ json.shipTo }</Partner>
            {% endif %}
            {% for item in json.items %}
            <Item position="${ (loop.index * 10) | add_zeros(6) }">
              <Material>${ item.sku | add_zeros(18) }</Material>
              <Quantity unit="${ lookup('units', item.unit) }">${ item.quantity | round(3) }</Quantity>
              <Amount>${ item.amount | format_number(2, trailing_minus=true) }</Amount>
            </Item>
            {% endfor %}
          </Order>
    - validate:
        xsd: {configMap: order-mapping, key: order.xsd}
    - name: erp
      http: {url: "https://erp.example.com/orders"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: order-mapping}
data:
  units.csv: |
    sap;shop
    PCE;piece
    KGM;kg
    CT;box
  order.xsd: |
    <schema xmlns="http://www.w3.org/2001/XMLSchema" xmlns:o="urn:example:erp:orders"
            targetNamespace="urn:example:erp:orders" elementFormDefault="qualified">
      <element name="Order">
        <complexType><sequence>
          <element name="Number" type="o:Digits"/>
          <element name="Date" type="o:Digits"/>
          <element name="Partner" maxOccurs="2">
            <complexType><simpleContent><extension base="string">
              <attribute name="role" use="required"/>
            </extension></simpleContent></complexType>
          </element>
          <element name="Item" type="o:Item" maxOccurs="unbounded"/>
        </sequence></complexType>
      </element>
      <complexType name="Item">
        <sequence>
          <element name="Material" type="string"/>
          <element name="Quantity">
            <complexType><simpleContent><extension base="decimal">
              <attribute name="unit" use="required"/>
            </extension></simpleContent></complexType>
          </element>
          <element name="Amount" type="string"/>
        </sequence>
        <attribute name="position" type="o:Digits" use="required"/>
      </complexType>
      <simpleType name="Digits"><restriction base="string"><pattern value="[0-9]+"/></restriction></simpleType>
    </schema>
