"""The examples of parallel parts and of calls between flows, against real servers."""

import copy
import json

import pytest
import yaml

from brokers.test_parallel import Crowd
from examples.loading import example
from support import Mailpit, Reply, eventually, message, secret


def test_price_lookup(weir, rabbitmq, backend, name):
    changes = {
        "queue: unpriced-orders": f"queue: {name}",
        "queue: priced-orders": f"queue: {name}.out",
        "https://erp.example.com": backend.url,
    }
    crowd = Crowd(4)

    def price(request):
        crowd.gather()
        return Reply(body=f'{{"price": {request.path.rpartition("/")[2]}.10}}')

    backend.answer(price)
    rabbitmq.declare(f"{name}.out")
    weir(rabbitmq.documents(createQueues=True), example("price-lookup.yaml", changes))
    order = {"id": 7, "items": [{"sku": str(sku), "quantity": 10} for sku in range(12)]}
    rabbitmq.send(name, message(json.dumps(order).encode()))

    (sent,) = rabbitmq.receive(f"{name}.out", 1)

    items = [{"sku": str(sku), "amount": 10 * sku + 1} for sku in range(12)]
    assert json.loads(bytes(sent.body)) == {"id": 7, "items": items, "total": 672}
    assert crowd.most == 4


@pytest.mark.parametrize(("stage", "callers"), [("dev", 2), ("test", 2), ("prod", 40)])
def test_shared_errors(weir, rabbitmq, backend, name, stage, callers):
    backend.answer(400)
    with Mailpit(options=("--smtp-auth-accept-any", "--smtp-auth-allow-insecure")) as smtp:
        changes = {"smtps://mail.example.com": f"smtp://127.0.0.1:{smtp.port}"}
        environment, errors, *flows = yaml.safe_load_all(example("shared-errors.yaml", changes))
        stage = f"{stage}-{name}"
        support = f"{stage}@example.com"
        environment["data"] = {"stage": stage, "erp": f"{backend.url}/{stage}", "support": support}
        for number in range(len(flows), callers):
            flows.append(another := copy.deepcopy(flows[0]))
            another["metadata"]["name"] = f"flow-{number}"
            another["spec"]["from"]["amqp"]["queue"] = f"flow-{number}.${{ param.stage }}"
        login = secret("smtp", username="weir", password="smtp")
        weir(rabbitmq.documents(createQueues=True), login, environment, errors, *flows)
        names = [each["metadata"]["name"] for each in flows]
        for each in names:
            rabbitmq.send(f"{each}.{stage}", message(b"{}", id="m"))

        eventually(lambda: len(smtp.messages(support)) == callers)

        subjects = {mail["Subject"] for mail in smtp.messages(support)}
    assert subjects == {f"[{stage}] {each} gave up on m" for each in names}
    assert {request.path for request in backend.requests} == {f"/{stage}/deliveries", f"/{stage}/returns"}
    assert rabbitmq.receive(f"DLQ.returns.{stage}", 1)[0].properties["weir_step"] == "erp"
