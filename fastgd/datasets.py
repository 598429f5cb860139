"""The data of the two published examples. Both are simulated."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["job_prospects", "temperatures"]


def job_prospects() -> tuple["pd.DataFrame", "pd.Series[float]"]:
    """500 simulated students: `X` has the scores `AI` and `MachineLearning`, `y` is `JobPotential`.

    The scores are normal, with means 70, standard deviations 9 and correlation 0.8. The target
    is their sum over 2.5, plus normal noise of mean 25 and standard deviation 4.
    """
    import pandas as pd

    random = np.random.RandomState(1234)
    students = 500
    mean = 70
    # The covariance's eigenvalues, halved: 9² (1 ± 0.8) / 2. They are written out, because a
    # factorisation could choose other signs.
    common_variance, apart_variance = 72.9, 8.1

    draws = random.standard_normal((students, 2))
    common = mean - np.sqrt(common_variance) * draws[:, 0]
    apart = np.sqrt(apart_variance) * draws[:, 1]
    X = pd.DataFrame({"AI": common - apart, "MachineLearning": common + apart})
    noise = random.normal(loc=25, scale=4, size=students)
    y = (X["AI"] + X["MachineLearning"]) / 2.5 + noise
    return X, y.rename("JobPotential")


def temperatures() -> tuple["pd.DataFrame", "pd.Series[float]"]:
    """499 simulated days, in °C: `X` has the column `MinTemp`, `y` is `MaxTemp`.

    The rows are adjusted to the means and covariances of 499 real days from the Kaggle data set
    "Weather Conditions in World War Two". Descent on squared loss sees nothing else, so it
    takes the same steps on both.
    """
    import pandas as pd

    mean_min, mean_max = 21.825873970400814, 29.443331106973954
    variance_min, variance_max = 1.7269230049614706, 6.336746329909913
    covariance = 1.5167907238670766

    days = 499

    # Two sets of draws, made exactly centred and uncorrelated.
    first, second = np.random.RandomState(1942).standard_normal((2, days))
    first = (first - first.mean()) / first.std()
    second = second - second.mean() - first * np.mean(first * second)

    coef = covariance / variance_min
    residual_deviation = np.sqrt(variance_max - coef * covariance)
    low = np.sqrt(variance_min) * first
    high = coef * low + residual_deviation * second / second.std()
    X = pd.DataFrame({"MinTemp": mean_min + low})
    y = pd.Series(mean_max + high, name="MaxTemp")
    return X, y
