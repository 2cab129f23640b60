apiVersion: weir.dev/v1alpha1
kind: FlowTest
metadata: {name: idoc-to-shop}
spec:
  flow: idoc-to-shop
  cases:
    - name: orders of one item and of two arrive, and the one between them with an unknown unit is set aside
      messages:
        - body: |
            <ORDERS05>
              <IDOC BEGIN="1">
                <E1EDK01 SEGMENT="1"><CURCY>EUR</CURCY><BELNR>0000004711</BELNR></E1EDK01>
                <E1EDK03 SEGMENT="1"><IDDAT>002</IDDAT><DATUM>20270315</DATUM></E1EDK03>
                <E1EDK03 SEGMENT="1"><IDDAT>012</IDDAT><DATUM>20270301</DATUM></E1EDK03>
                <E1EDKA1 SEGMENT="1"><PARVW>AG</PARVW><PARTN>0000100042</PARTN></E1EDKA1>
                <E1EDP01 SEGMENT="1">
                  <MENGE>2.000</MENGE><MENEE>PCE</MENEE><NETWR>39.80</NETWR>
                  <E1EDP19 SEGMENT="1"><QUALF>001</QUALF><IDTNR>theirs</IDTNR></E1EDP19>
                  <E1EDP19 SEGMENT="1"><QUALF>002</QUALF><IDTNR>000000000000001001</IDTNR></E1EDP19>
                </E1EDP01>
              </IDOC>
              <IDOC BEGIN="1">
                <E1EDK01 SEGMENT="1"><CURCY>EUR</CURCY><BELNR>0000004712</BELNR></E1EDK01>
                <E1EDK03 SEGMENT="1"><IDDAT>012</IDDAT><DATUM>20270301</DATUM></E1EDK03>
                <E1EDKA1 SEGMENT="1"><PARVW>AG</PARVW><PARTN>0000100042</PARTN></E1EDKA1>
                <E1EDP01 SEGMENT="1">
                  <MENGE>1.000</MENGE><MENEE>PAL</MENEE><NETWR>900.00</NETWR>
                  <E1EDP19 SEGMENT="1"><QUALF>002</QUALF><IDTNR>000000000000001002</IDTNR></E1EDP19>
                </E1EDP01>
              </IDOC>
              <IDOC BEGIN="1">
                <E1EDK01 SEGMENT="1"><CURCY>CHF</CURCY><BELNR>0000004713</BELNR></E1EDK01>
                <E1EDK03 SEGMENT="1"><IDDAT>012</IDDAT><DATUM>20270302</DATUM></E1EDK03>
                <E1EDKA1 SEGMENT="1"><PARVW>WE</PARVW><PARTN>0000200007</PARTN><NAME1>Müller &amp; Co</NAME1></E1EDKA1>
                <E1EDKA1 SEGMENT="1"><PARVW>AG</PARVW><PARTN>0000100043</PARTN></E1EDKA1>
                <E1EDP01 SEGMENT="1">
                  <MENGE>1.500</MENGE><MENEE>KGM</MENEE><NETWR>12.00</NETWR>
                  <E1EDP19 SEGMENT="1"><QUALF>002</QUALF><IDTNR>TEA-007</IDTNR></E1EDP19>
                </E1EDP01>
                <E1EDP01 SEGMENT="1">
                  <MENGE>1.000</MENGE><MENEE>CT</MENEE><NETWR>2.50-</NETWR>
                  <E1EDP19 SEGMENT="1"><QUALF>002</QUALF><IDTNR>000000000000009000</IDTNR></E1EDP19>
                </E1EDP01>
              </IDOC>
            </ORDERS05>
      calls:
        - step: shop
          to: https://shop.example.com/orders
          json:
            number: "4711"
            date: "2027-03-01"
            currency: EUR
            customer: "100042"
            items: [{sku: "1001", quantity: 2, unit: piece, amount: 39.80}]
        - {step: rejected, to: idocs.rejected, contains: [<BELNR>0000004712</BELNR>]}
        - step: shop
          json:
            number: "4713"
            date: "2027-03-02"
            currency: CHF
            customer: "100043"
            shipTo: Müller & Co
            items:
              - {sku: TEA-007, quantity: 1.5, unit: kg, amount: 12}
              - {sku: "9000", quantity: 1, unit: box, amount: -2.50}
---
apiVersion: weir.dev/v1alpha1
kind: FlowTest
metadata: {name: shop-to-erp}
spec:
  flow: shop-to-erp
  cases:
    - name: an order is written in the schema's order, with SAP's keys, dates and amounts
      messages:
        - json:
            number: "4713"
            date: "2027-03-02"
            customer: "100043"
            shipTo: Müller & Co
            items:
              - {sku: TEA-007, quantity: 1.5, unit: kg, amount: 12}
              - {sku: "9000", quantity: 1, unit: box, amount: -2.5}
      calls:
        - step: erp
          body: |-
            <Order xmlns="urn:example:erp:orders">
              <Number>0000004713</Number>
              <Date>20270302</Date>
              <Partner role="AG">0000100043</Partner>
              <Partner role="WE">Müller &amp; Co</Partner>
              <Item position="000010">
                <Material>TEA-007</Material>
                <Quantity unit="KGM">1.500</Quantity>
                <Amount>12.00</Amount>
              </Item>
              <Item position="000020">
                <Material>000000000000009000</Material>
                <Quantity unit="CT">1.000</Quantity>
                <Amount>2.50-</Amount>
              </Item>
            </Order>
    - name: an order with no items breaks the schema, and is not sent
      messages:
        - json: {number: "1", date: "2027-03-02", customer: "1", items: []}
          expect: {outcome: exhausted, attempts: 1, error: "element 'Item'"}
      calls: []
