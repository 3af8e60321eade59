"""Three help desks fine-tune a language model with LoRA to route tickets. Each has one kind of ticket only.

pip install transformers peft
python examples/lora.py [MODEL]   # a name on the Hugging Face Hub, or a folder; the default takes 90 MB
"""

import sys

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import gradmesh
from gradmesh.torch import TorchObjective

# The tickets are made up. The last four troubles of a desk are never trained on: two validate, and two test.
TROUBLES = {
    "billing": [
        "I was charged twice", "my invoice is wrong", "the refund never came", "my card was declined",
        "the price went up", "I need a receipt", "the discount was not applied", "there is an extra fee",
        "you took too much money", "my payment failed", "the tax looks too high",
        "I was billed after cancelling",
    ],
    "delivery": [
        "my parcel is late", "the box arrived crushed", "the courier never came", "tracking has stopped",
        "it went to the wrong address", "my order is stuck at customs", "half the shipment is missing",
        "the driver left it in the rain", "the package got lost", "nobody knocked at my door",
        "it is still at the depot", "the van went to my neighbour",
    ],
    "account": [
        "I forgot my password", "I cannot log in", "my profile is locked", "the reset link expired",
        "someone hacked my account", "I want a new username", "the security code is rejected",
        "my email is not verified", "I keep being signed out", "two-factor does not work",
        "my credentials are refused", "I need to change my PIN",
    ],
}  # fmt: skip
FORMS = [
    "{}.", "Hello, {}.", "Help, {}!", "{} again.", "Sorry, but {}.", "{}, please help.",
    "Urgent: {}.", "It seems {}.", "{}. What now?", "Today {}.", "{}. Thanks.", "Hi, I think {}.",
]  # fmt: skip

name = sys.argv[1] if sys.argv[1:] else "sentence-transformers/all-MiniLM-L6-v2"
torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(name)
pretrained = AutoModelForSequenceClassification.from_pretrained(name, num_labels=len(TROUBLES))
model = get_peft_model(pretrained, LoraConfig(task_type="SEQ_CLS", r=8))
model.print_trainable_parameters()


def tickets(desks, which):
    pairs = [
        (desk, form.format(trouble)) for desk in desks for trouble in TROUBLES[desk][which] for form in FORMS
    ]
    tokens = tokenizer([text for _, text in pairs], padding=True, return_tensors="pt")
    return {**tokens, "labels": torch.tensor([list(TROUBLES).index(desk) for desk, _ in pairs])}


def accuracy(logits, labels):
    return (logits.argmax(dim=1) == labels).float().mean()


@torch.no_grad()
def report(when, model):
    test = tickets(TROUBLES, slice(10, 12))
    output = model.eval()(**test)
    right = accuracy(output.logits, test["labels"])
    print(f"{when}: loss {output.loss:.3f}, and {right:.1%} of {len(test['labels'])} new tickets are right")


sites = {
    desk: TorchObjective(
        model,
        None,  # the model gives its own loss
        tickets([desk], slice(8)),
        validation=tickets([desk], slice(8, 10)),
        metrics={"accuracy": accuracy},
    )
    for desk in TROUBLES
}
report("before", model)
result = gradmesh.fit(sites, epochs=4)
report("after", result.module)
print(result)
print(f"the sites sent {result.trace['bytes'][-1] / 1e6:.0f} MB in all")
