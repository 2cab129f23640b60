"""examples/idoc-orders.yaml, unchanged but for addresses, against a real broker."""

import json
from xml.etree import ElementTree

import yaml

from examples.loading import example

ERP = "{urn:example:erp:orders}"


def test_idocs_reach_the_shop_and_its_orders_reach_the_erp(weir, rabbitmq, backend, name):
    changes = {
        "queue: idocs": f"queue: {name}",
        "queue: shop-orders": f"queue: {name}.shop",
        "https://shop.example.com": f"{backend.url}/shop",
        "https://erp.example.com": f"{backend.url}/erp",
    }
    weir(rabbitmq.documents(createQueues=True), example("idoc-orders.yaml", changes))
    test = next(yaml.safe_load_all(example("tests/idoc-orders.yaml", {})))
    rabbitmq.send(name, test["spec"]["cases"][0]["messages"][0]["body"])

    first, third = backend.wait(2)
    assert [(it.path, it.json["number"], len(it.json["items"])) for it in (first, third)] == [
        ("/shop/orders", "4711", 1),
        ("/shop/orders", "4713", 2),
    ]
    assert '"amount":-2.50' in third.text
    (rejected,) = rabbitmq.receive(f"{name}.rejected")
    assert ElementTree.fromstring(rejected.body).findtext("E1EDK01/BELNR") == "0000004712"
    assert "value map units lacks the key" in rejected.properties["Cause"]

    rabbitmq.send(f"{name}.shop", json.dumps(first.json | {"items": []}), third.text)
    back = backend.wait(3)[-1]
    order = ElementTree.fromstring(back.body)
    assert (back.path, [child.tag.removeprefix(ERP) for child in order]) == (
        "/erp/orders",
        ["Number", "Date", "Partner", "Partner", "Item", "Item"],
    )
    assert [it.text for it in order.iter(f"{ERP}Partner")] == ["0000100043", "Müller & Co"]
    assert [it.text for it in order.iter(f"{ERP}Amount")] == ["12.00", "2.50-"]
    (dead,) = rabbitmq.receive(f"DLQ.{name}.shop")
    assert json.loads(dead.body)["number"] == "4711"
    assert (rabbitmq.depth(f"DLQ.{name}"), len(backend.requests)) == (0, 3)
