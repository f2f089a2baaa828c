"""What each tenant runs. Their state is such that one reading more or less changes what follows."""

VITALS = "Vitals"  # senders resend, and `@unique` drops the repeats
DOSES = "Doses"  # sent at QoS 2
CLOSING = "Closing"  # the last reading of a run

SEEN = "Seen"  # one event for each reading
CLOSED = "Closed"  # follows `Closing` by more than any other timer, so an app is silent after it
CLOSING_MS = 1500

EDITED = "ward"

_COMMON = """
@unique('seq')
define stream Vitals (sender string, seq long, after int, patient string, value int);
{doses_annotation}
define stream Doses (sender string, seq long, after int, patient string, value int);
define stream Closing (last bool);

from Closing#window.time({closing_ms} millisec) select last insert expired events into Closed;
"""

# Only the first two queries change from one revision to the next. The rest must keep their state.
_WARD = """
from Vitals select sender, seq, after, {revision} as revision insert into Seen;
from Doses select sender, seq, after, {revision} as revision insert into Seen;

partition with (patient of Vitals, patient of Doses)
begin
    from every high=Vitals[value > 85] -> dose=Doses -> low=Vitals[value < 30] within 1 min
    select high.patient, high.seq as high, dose.seq as dose, low.seq as low
    insert into Treated;

    from Vitals#window.lengthBatch(10) select patient, sum(value) as total, max(seq) as newest insert into Tens;
end;
"""

_TRENDS = """
from Vitals#window.timeBatch(500 millisec) select count() as readings, sum(value) as total insert into Periods;
from Doses#window.time(1 sec) select seq, sum(value) as rest insert expired events into WornOff;
from Doses select count() as doses, sum(value) as total having doses % 10 == 0 insert into Totals;
"""


def sources(revision: int, trusts_qos_2: bool) -> dict[str, str]:
    """Only the embedded queue promises that QoS 2 counts once across a crash. On ActiveMQ, `@unique` sees to that."""
    common = _COMMON.format(doses_annotation="" if trusts_qos_2 else "@unique('seq')", closing_ms=CLOSING_MS)
    return {EDITED: common + _WARD.format(revision=revision), "trends": common + _TRENDS}
