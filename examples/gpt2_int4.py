"""GPT-2 with int4 weights, beside its dequantised copy in PyTorch: python examples/gpt2_int4.py

It needs transformers, which downloads the model. Without a GPU it runs on the simulator.
"""

import copy
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import gemmsmith

PROMPT = "The capital of France is the city of"


@torch.no_grad()
def main(name="openai-community/gpt2"):
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(name)
    stock = AutoModelForCausalLM.from_pretrained(name).to(device, torch.float16)

    model = gemmsmith.patch(copy.deepcopy(stock), weights="int4")
    stock.load_state_dict(model.state_dict())  # which has the weights dequantised

    tokens = tokenizer(PROMPT, return_tensors="pt").input_ids.to(device)
    ours, theirs = (each(tokens).logits.float() for each in (model, stock))
    difference = (ours - theirs).norm() / theirs.norm()
    print(f"{PROMPT}{tokenizer.decode(ours[0, -1].argmax())}")
    print(f"The logits differ from those of the dequantised copy by {difference:.1e}.")
    torch.testing.assert_close(ours, theirs, rtol=0.01, atol=0.1)


if __name__ == "__main__":
    main(*sys.argv[1:])
