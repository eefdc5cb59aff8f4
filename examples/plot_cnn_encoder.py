"""
A CNN as the encoder
====================

With a custom encoder, ``IterativeSifting`` takes arrays of any shape. Here they are scikit-learn's
handwritten digits. The images are real, but they come with no sensitive attribute, so the groups are
constructed: two sites, one of which scans on a grey background.
"""

# %%
# In the training rows the grey site sends mostly digits from 5 up, which makes the background a shortcut to
# the label. The test rows have no such link, so that every digit is measured at both sites.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

rng = np.random.default_rng(0)
digits = load_digits()
train, test = train_test_split(np.arange(len(digits.target)), test_size=0.4, random_state=0)
y = (digits.target >= 5).astype(int)

grey = rng.random(len(y)) < 0.5
grey[train] = rng.random(len(train)) < np.where(y[train], 0.9, 0.1)
site = np.where(grey, "grey", "white")
images = (np.maximum(digits.images / 16, 0.3 * grey[:, None, None]))[:, None].astype(np.float32)

figure, axes = plt.subplots(1, 10, figsize=(8, 1.3), layout="constrained")
for ax, row in zip(axes, test, strict=False):
    ax.imshow(images[row, 0], cmap="gray_r", vmin=0, vmax=1)
    ax.set(title=site[row], xticks=[], yticks=[])
plt.show()

# %%
# The encoder is any torch module, or a function of the input and output widths that builds one.
from torch import nn

from sklearn_fairsift import IterativeSifting, audit


def cnn(n_inputs, n_outputs):
    return nn.Sequential(
        nn.Conv2d(1, 8, kernel_size=3),
        nn.ReLU(),
        nn.Conv2d(8, 16, kernel_size=3, stride=2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(16 * 2 * 2, n_outputs),
    )


models = {}
for name, strength in {"ordinary": 0, "sifted": 1}.items():
    model = IterativeSifting(encoder=cnn, lambda_sift=strength, random_state=0)
    models[name] = model.fit(images[train], y[train], sensitive_features=site[train])
    report = audit(model, images[test], y[test], sensitive_features=site[test], random_state=0)
    print(f"{name}: accuracy {report.accuracy:.3f}, gap {report.gap:.3f}, leakage {report.leakage:.3f}")
    print(f"  {report.verdict}")

# %%
# A model that leans on the background calls too many grey digits high, and too few white ones.
from sklearn_fairsift.inspection import GroupRatesDisplay

GroupRatesDisplay.from_estimator(models, images[test], y[test], sensitive_features=site[test])
plt.show()
