"""What a user would run instead of `--inputs`: the loss and its gradient, in two precisions."""

import sys

import numpy as np
import torch

saved = np.load(sys.argv[1])
logits, labels = torch.from_numpy(saved["logits"]), torch.from_numpy(saved["labels"])
for dtype in (torch.float32, torch.float64):
    loss = torch.nn.CrossEntropyLoss()(logits.to(dtype).detach().requires_grad_(), labels)
    loss.backward()
    print(loss.item())
