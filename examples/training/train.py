"""Trains a small classifier under bfloat16 autocast. The status is 1 if the loss goes NaN."""

import sys

import torch

import lossprobe
from losses import focal_loss

STEPS = 300

torch.manual_seed(0)
features = torch.randn(512, 16)
targets = (features @ torch.randn(16) > 0).float()
model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
criterion = lossprobe.watch(focal_loss, save="call.npz")

for step in range(STEPS):
    with torch.autocast("cpu", torch.bfloat16):
        loss = criterion(model(features).squeeze(1), targets)
    if not loss.isfinite():
        sys.exit(f"step {step}: the loss is {loss.item()}")
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"finished {STEPS} steps with a loss of {loss.item():.4f}")
