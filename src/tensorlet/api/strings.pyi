# Written by `python -m tools.write_stubs`.
# ruff: noqa
# fmt: off
from tensorlet.tf_functions.strings import as_string as as_string
from tensorlet.tf_functions.strings import bytes_split as bytes_split
from tensorlet.tf_functions.strings import format as format
from tensorlet.tf_functions.strings import join as join
from tensorlet.tf_functions.strings import length as length
from tensorlet.tf_functions.strings import lower as lower
from tensorlet.tf_functions.strings import ngrams as ngrams
from tensorlet.tf_functions.strings import reduce_join as reduce_join
from tensorlet.tf_functions.strings import regex_full_match as regex_full_match
from tensorlet.tf_functions.strings import regex_replace as regex_replace
from tensorlet.tf_functions.strings import split as split
from tensorlet.tf_functions.strings import strip as strip
from tensorlet.tf_functions.strings import substr as substr
from tensorlet.tf_functions.strings import to_hash_bucket as to_hash_bucket
from tensorlet.tf_functions.strings import to_hash_bucket_fast as to_hash_bucket_fast
from tensorlet.tf_functions.strings import to_hash_bucket_strong as to_hash_bucket_strong
from tensorlet.tf_functions.strings import to_number as to_number
from tensorlet.tf_functions.strings import unicode_decode as unicode_decode
from tensorlet.tf_functions.strings import unicode_encode as unicode_encode
from tensorlet.tf_functions.strings import unicode_script as unicode_script
from tensorlet.tf_functions.strings import unicode_split as unicode_split
from tensorlet.tf_functions.strings import unicode_transcode as unicode_transcode
from tensorlet.tf_functions.strings import unsorted_segment_join as unsorted_segment_join
from tensorlet.tf_functions.strings import upper as upper
