"""The picture of the accuracy-against-gap front."""

from matplotlib.figure import Figure

GIVEN = "FairClassifier, same columns"
BLIND = "FairClassifier, blind"
SIFTING = "IterativeSifting, same columns"
FILTERED = "IterativeSifting, filtered"
REDUCTION = "ExponentiatedGradient"
THRESHOLDS = "ThresholdOptimizer"
ADVERSARIAL = "Adversarial classifier"
TREES = "Boosted trees"

#: Colours of Okabe and Ito, which colour-blind readers can tell apart.
_STYLES = {
    GIVEN: {"color": "#000000", "marker": "o", "linewidth": 2.4, "zorder": 7},
    BLIND: {"color": "#000000", "marker": "o", "markerfacecolor": "white", "linestyle": "--", "zorder": 6},
    SIFTING: {"color": "#0072B2", "marker": "o", "linewidth": 2.4, "zorder": 4},
    FILTERED: {"color": "#0072B2", "marker": "o", "markerfacecolor": "white", "linestyle": "--", "zorder": 3},
    REDUCTION: {"color": "#D55E00", "marker": "s", "zorder": 5},
    THRESHOLDS: {"color": "#009E73", "marker": "^"},
    ADVERSARIAL: {"color": "#CC79A7", "marker": "D", "linestyle": "none"},
    TREES: {"color": "#888888", "marker": "*", "markersize": 12, "linestyle": "none"},
}
_LEGEND = {
    GIVEN: "FairClassifier, same columns as the peers",
    BLIND: "FairClassifier, without sex and race (default)",
    SIFTING: "IterativeSifting, same columns as the peers",
    FILTERED: "IterativeSifting, without sex and race (default)",
    REDUCTION: "fairlearn ExponentiatedGradient",
    THRESHOLDS: "fairlearn ThresholdOptimizer",
    ADVERSARIAL: "fairlearn adversarial",
    TREES: "Boosted trees, unmitigated",
}


def draw(table, path):
    """One panel for each data set. A line joins a method's settings from the loosest to the strictest."""
    figure = Figure(figsize=(10, 4.9), layout="constrained")
    for ax, name in zip(figure.subplots(1, 2), ("Adult", "ACSIncome"), strict=True):
        for method, points in table.groupby("Method", sort=False):
            gaps = points[f"{name}: gap"]
            ax.plot(gaps, points[f"{name}: accuracy"], label=_LEGEND[method], **_STYLES[method])
        ax.set_title(name, fontsize=13, fontweight="bold", loc="left")
        ax.set_xlabel("Equalized-odds gap over sex and race (lower is fairer)", fontsize=11)
        ax.set_xlim(left=0)
        ax.locator_params(axis="y", steps=[1, 2, 5, 10])
        ax.yaxis.set_major_formatter("{x:.3f}")
        ax.grid(color="#E6E6E6")
        ax.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Accuracy on unseen rows", fontsize=11)
    figure.legend(handles=figure.axes[0].get_lines(), loc="outside lower center", ncols=3, frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=140)
