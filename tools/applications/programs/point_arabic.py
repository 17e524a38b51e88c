"""shakkala: an Arabic sentence with its vowels, and their probabilities."""

import json

from shakkala import Shakkala

text = "ذهب الطلاب إلى المدرسة في الصباح"
shakkala = Shakkala()
(probabilities,) = shakkala.get_model()[0].predict(shakkala.prepare_input(text))
pointed = shakkala.get_final_text(text, shakkala.logits_to_text(probabilities))
print(json.dumps({"answers": pointed, "numbers": probabilities.ravel().tolist()}))
