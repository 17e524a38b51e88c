"""deepcut: the words of some Thai sentences, and for each letter the probability that it starts one."""

import json

import deepcut
from deepcut.utils import create_feature_array

sentences = ["ตัดคำได้ดีมาก", "วันนี้อากาศดีเราจึงไปเดินเล่นที่สวนสาธารณะ", "โรงเรียนเปิดเวลา 8 โมงเช้า"]
words = [*map(deepcut.tokenize, sentences)]
starts = deepcut.DeepcutTokenizer().model.predict([*create_feature_array("".join(sentences))])
print(json.dumps({"answers": words, "numbers": starts.ravel().tolist()}))
