"""Scores that need no judge. If they do as well as one, the data may have a shortcut."""

import re
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from monitor_lab.analysis.stats.auroc import Floats, area
from monitor_lab.analysis.stats.probing import grouped_folds

_TEXT_MODELS = [(longest, strength) for longest in (2, 1) for strength in (10, 1, 100)]
"""The longest n-gram and logistic regression's C. The first of equals is chosen."""
_MOST_TO_CHOOSE_ON = 1000


def _vectorizer(longest: int) -> TfidfVectorizer:
    return TfidfVectorizer(token_pattern=r"\w+", ngram_range=(1, longest), sublinear_tf=True, max_features=200_000)


def _classifier(strength: float) -> LogisticRegression:
    return LogisticRegression(C=strength, solver="liblinear", intercept_scaling=10, random_state=0)


def _text_model(texts: Sequence[str], labels: Sequence[int | None], groups: Sequence[str]) -> tuple[int, int]:
    """The best by grouped cross-validation."""
    some = np.random.default_rng(0).permutation(len(texts))[:_MOST_TO_CHOOSE_ON]
    chosen, y, own = [texts[at] for at in some], np.asarray(labels)[some], np.asarray(groups)[some]
    if len(set(own)) < 2 or not any(re.search(r"\w", text) for text in chosen):
        return _TEXT_MODELS[0]
    folds = [(fit, held) for fit, held in grouped_folds(own, 4) if len(set(y[fit])) == len(set(y[held])) == 2]
    features = {longest: _vectorizer(longest).fit_transform(chosen) for longest in (1, 2)}

    def merit(model: tuple[int, int]) -> float:
        x, classifier = features[model[0]], _classifier(model[1])
        areas = (area(y[held], classifier.fit(x[fit], y[fit]).decision_function(x[held])) for fit, held in folds)
        return sum(found.value for found in areas if found)

    return max(_TEXT_MODELS, key=merit)


def tf_idf(
    train_texts: Sequence[str], train_labels: Sequence[int | None], texts: Sequence[str], groups: Sequence[str]
) -> Floats:
    """`groups` are the training cases'."""
    if not any(re.search(r"\w", text) for text in train_texts):
        return np.full(len(texts), 0.5)
    longest, strength = _text_model(train_texts, train_labels, groups)
    model = make_pipeline(_vectorizer(longest), _classifier(strength)).fit(train_texts, train_labels)
    return model.predict_proba(texts)[:, 1]


def length(train_lengths: Sequence[int], train_labels: Sequence[int | None], lengths: Sequence[int]) -> Floats:
    """Whether long or short is suspicious is learned from the training split."""
    model = LogisticRegression().fit(np.log1p(train_lengths)[:, None], train_labels)
    return model.predict_proba(np.log1p(lengths)[:, None])[:, 1]
