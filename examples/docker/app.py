import torch

print(torch.cuda.get_device_name(), torch.ones(3, device="cuda").sum().item())
