"""nakdimon: a Hebrew sentence with its vowels, and the scores behind them."""

import json

import nakdimon
from nakdimon import dataset, hebrew, predict

text = "הילדים הלכו הבוקר לבית הספר ולמדו לקרוא ולכתוב"
letters = dataset.Data.from_text(hebrew.iterate_dotted_text(text), 64).normalized
scores = predict.load_cached_model(nakdimon.MAIN_MODEL).predict(letters)
numbers = [number for part in scores for number in part.ravel().tolist()]
print(json.dumps({"answers": nakdimon.diacritize(text), "numbers": numbers}))
