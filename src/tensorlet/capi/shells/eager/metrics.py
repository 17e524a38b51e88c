"""Monitoring. A function whose name ends in a digit takes that many labels."""

from __future__ import annotations

from typing import Any

from tensorlet import monitoring
from tensorlet.capi import handles, values
from tensorlet.capi.binding import deleters, forward, shell
from tensorlet.capi.bridge import Pointer, ffi

_PREFIX = "TFE_Monitoring"


def _get_cell(metric: Any, *labels: str) -> Pointer:
    return handles.lend(metric.get_cell(*labels), metric)


def _delete(metric: Any) -> None:
    metric.delete()
    handles.release(metric)


def _register(kind: Any, most_labels: int) -> None:
    def create(name: str, *texts: str) -> Any:
        return kind(name, *texts)

    def create_sampler(name: str, buckets: Any, *texts: str) -> Any:
        return kind(name, buckets, *texts)

    for count in range(most_labels + 1):
        shell(create_sampler if kind is monitoring.Sampler else create, name=f"{_PREFIX}New{kind.__name__}{count}")
        shell(_delete, name=f"{_PREFIX}Delete{kind.__name__}{count}")
        shell(_get_cell, name=f"{_PREFIX}GetCell{kind.__name__}{count}")


_register(monitoring.Counter, 2)
_register(monitoring.IntGauge, 2)
_register(monitoring.StringGauge, 4)
_register(monitoring.BoolGauge, 2)
_register(monitoring.Sampler, 2)
deleters("TFE_MonitoringDeleteBuckets")
forward("TFE_MonitoringNewExponentialBuckets", monitoring.ExponentialBuckets)
forward("TFE_MonitoringCounterCellIncrementBy", monitoring.CounterCell.increase_by)
forward("TFE_MonitoringSamplerCellAdd", monitoring.SamplerCell.add)


@shell(name="TFE_MonitoringIntGaugeCellSet")
@shell(name="TFE_MonitoringBoolGaugeCellSet")
def _set(cell: Any, value: int) -> None:
    cell.set(value)


@shell
def TFE_MonitoringStringGaugeCellSet(cell: Any, value: str) -> None:
    cell.set(value)


@shell(name="TFE_MonitoringCounterCellValue")
@shell(name="TFE_MonitoringIntGaugeCellValue")
@shell(name="TFE_MonitoringBoolGaugeCellValue")
def _value(cell: Any) -> int:
    return cell.value()


@shell(name="TFE_MonitoringStringGaugeCellValue")
@shell(name="TFE_MonitoringSamplerCellValue")
def _write_value(cell: Any, buffer: Pointer) -> None:
    """Unlike most calls, these overwrite whatever the buffer holds."""
    value, buffer.data = cell.value(), ffi.NULL
    values.write_buffer(buffer, value if isinstance(value, str) else value.SerializeToString())


@shell
def TFE_MonitoringNewCounterReader(name: str) -> monitoring.CounterReader:
    return monitoring.CounterReader(name)


@shell(name="TFE_MonitoringReadCounter0", fails=0)
@shell(name="TFE_MonitoringReadCounter1", fails=0)
def _read(reader: monitoring.CounterReader, *labels: str) -> int:
    return reader.read(*labels)
