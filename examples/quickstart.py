"""Learn two weeks of a camera, test each later day, and write a report on the last."""

from stand_in import film

from abn_drift import ABNDrift

days = film("camera")

cd = ABNDrift([path for day in days[:14] for path in day])

for day in days[14:]:
    data = cd.predict(day)["data"]
    print(f"{day[0].name[:10]}: {data['status']} (p = {data['p_val']:.2g})")

explanation = cd.explain(days[-1])
print(explanation)
explanation.to_html("report.html")
print("Wrote report.html, and the frames in camera/")
