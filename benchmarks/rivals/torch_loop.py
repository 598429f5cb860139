import numpy as np
import pytest


def _torch():
    return pytest.importorskip("torch", reason="needs the extra `rivals`")


def by_hand(X, y, rate, steps):
    """No autograd, no copies."""
    torch = _torch()
    cells, target, scaled = torch.from_numpy(X), torch.from_numpy(y), rate / len(y)

    @torch.inference_mode()
    def run():
        coef, intercept = torch.zeros(X.shape[1], dtype=cells.dtype), 0.0
        for _ in range(steps):
            residual = torch.addmv(target, cells, coef, beta=-1).add_(intercept)
            coef.addmv_(cells.T, residual, alpha=-scaled)
            intercept -= scaled * residual.sum().item()
        return np.append(intercept, coef.numpy())

    return run


def optim(X, y, rate, steps, optimizer, batch_size):
    """`torch.optim` on one tensor, with gradients by hand and no DataLoader."""
    torch = _torch()
    cells, target = torch.from_numpy(np.column_stack([np.ones(len(X)), X])), torch.from_numpy(y)

    @torch.no_grad()
    def run():
        weights = torch.zeros(cells.shape[1], dtype=cells.dtype)
        stepper = {"gd": torch.optim.SGD, "adam": torch.optim.Adam}[optimizer](
            [weights], rate, fused=True
        )
        generator, batches, (A, b) = torch.Generator().manual_seed(0), iter(()), (cells, target)
        for _ in range(steps):
            if batch_size:
                if (rows := next(batches, None)) is None:
                    batches = iter(torch.randperm(len(y), generator=generator).split(batch_size))
                    rows = next(batches)
                A, b = cells[rows], target[rows]
            weights.grad = torch.addmv(b, A, weights, beta=-1) @ A / len(b)
            stepper.step()
        return weights.numpy()

    return run
