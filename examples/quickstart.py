"""Fit a detector to scikit-learn's digits, test a clean and a blurred batch, and write a report."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.utils import shuffle

from abn_drift import ABNDrift, shifts

digits = load_digits()
x, y = shuffle(digits.images, digits.target, random_state=0)
x = np.rint(x.repeat(2, 1).repeat(2, 2) * 255 / 16).astype(np.uint8)

cd = ABNDrift(x[:1500], y_ref=y[:1500], epochs=15)

clean, drifted = x[1500:1600], shifts.apply(x[1600:1700], "blur", "large", share=0.4)
for name, batch in (("clean", clean), ("blurred", drifted)):
    data = cd.predict(batch)["data"]
    print(f"{name} batch: is_drift={data['is_drift']}, p_val={data['p_val']:.2g}")

explanation = cd.explain(drifted)
print(explanation)
explanation.plot().savefig("attention.png")
explanation.to_html("report.html")
print("Wrote attention.png and report.html")
