"""Each network analyser's own words. What they all share is in `vna`."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Sign:
    """A query, and a pattern for the reply that shows a state to have been reached."""

    query: str
    reply: str = r"\+?1"
    on_every_model: bool = True


@dataclass(frozen=True)
class VnaDialect:
    catalogue: str | None  # None where traces have numbers instead of names
    define: str
    select: str
    correction_type: str | None
    couple_ports: tuple[str, ...]  # so that every port has port 1's level
    ports_in_turn: bool  # a whole sweep from one source port, and then one from the next
    all_ports_at_each_point: str | None  # changes that, on the models that have it
    cw_type: str | None  # None where one frequency is a zero span
    least_points: int
    bandwidth: str
    output: str
    float32: str
    float64: str
    binary_on_socket: bool
    hold: tuple[str, ...]  # sweep only when triggered by `trigger`
    trigger: str
    read: str
    axis: str
    average_off: tuple[str, ...]
    average_on: tuple[str, ...]
    average_trigger: str
    averaging: str  # the query
    external: tuple[str, ...]  # sweep on a pulse at the trigger input
    per_point: str  # one point for each pulse
    per_sweep: str
    rearm_s: float  # after a point, before the next pulse counts
    arm: tuple[str, ...]
    armed: Sign | None  # the first pulse is awaited
    finished: Sign  # every pulse has come; answered at once either way
    free_run: tuple[str, ...]


PNA = VnaDialect(
    catalogue="CALC1:PAR:CAT:EXT?",
    define="CALC1:PAR:EXT '{trace}',{parameter}",
    select="CALC1:PAR:SEL '{trace}'",
    correction_type="CALC1:CORR:TYPE?",
    couple_ports=("SOUR1:POW:COUP ON",),
    ports_in_turn=True,
    all_ports_at_each_point="SENS1:SWE:GEN:POIN ON",
    cw_type="CW",
    least_points=1,
    bandwidth="SENS1:BWID",
    output="OUTP",
    float32="FORM REAL,32",
    float64="FORM REAL,64",
    binary_on_socket=True,
    hold=("SENS1:SWE:MODE HOLD", "TRIG:SOUR IMM"),
    trigger="SENS1:SWE:MODE SING;*OPC?",
    read="CALC1:DATA? SDATA",
    axis="SENS1:X?",
    average_off=("SENS1:AVER OFF",),
    average_on=("SENS1:AVER ON", "SENS1:AVER:COUN {count}", "SENS1:SWE:GRO:COUN {count}"),
    average_trigger="SENS1:AVER:CLE;:SENS1:SWE:MODE GRO;*OPC?",
    averaging="SENS1:AVER?",
    # The trigger type is "level" by default, which would measure many points on one pulse.
    external=("TRIG:SOUR EXT", "TRIG:SCOP CURR", "TRIG:TYPE EDGE", "TRIG:SLOP POS"),
    per_point="SENS1:SWE:TRIG:MODE POIN",
    per_sweep="SENS1:SWE:TRIG:MODE CHAN",
    rearm_s=50e-6,
    arm=("SENS1:SWE:MODE SING",),
    armed=Sign("TRIG:STAT:READ? MEAS", on_every_model=False),
    finished=Sign("SENS1:SWE:MODE?", "HOLD"),
    free_run=("TRIG:SOUR IMM", "SENS1:SWE:MODE CONT"),
)

ROHDE_SCHWARZ = VnaDialect(
    catalogue="CALC1:PAR:CAT?",
    define="CALC1:PAR:SDEF '{trace}','{parameter}'",
    select="CALC1:PAR:SEL '{trace}'",
    correction_type=None,
    couple_ports=(),
    ports_in_turn=False,
    all_ports_at_each_point=None,
    cw_type="POIN",
    least_points=1,
    bandwidth="SENS1:BAND",
    output="OUTP1",
    float32="FORM REAL,32",
    float64="FORM REAL,64",
    binary_on_socket=True,
    hold=("INIT1:CONT OFF", "TRIG1:SOUR IMM"),
    trigger="INIT1:IMM;*OPC?",
    read="CALC1:DATA? SDAT",
    axis="CALC1:DATA:STIM?",
    average_off=("SENS1:AVER:STAT OFF", "SENS1:SWE:COUN 1"),
    average_on=("SENS1:AVER:STAT ON", "SENS1:AVER:COUN {count}", "SENS1:SWE:COUN {count}"),
    average_trigger="SENS1:AVER:CLE;:INIT1:IMM;*OPC?",
    averaging="SENS1:AVER:STAT?",
    external=("TRIG1:SOUR EXT",),
    per_point="TRIG1:LINK 'POIN'",
    per_sweep="TRIG1:LINK 'SWE'",
    rearm_s=50e-6,
    arm=("*CLS", "INIT1:IMM;*OPC"),
    armed=None,
    finished=Sign("*ESR?", r"\+?\d*[13579]"),  # the lowest bit is "operation complete"
    free_run=("TRIG1:SOUR IMM", "INIT1:CONT ON"),
)

COPPER_MOUNTAIN = VnaDialect(
    catalogue=None,
    define="CALC1:PAR{trace}:DEF {parameter}",
    select="CALC1:PAR{trace}:SEL",
    correction_type="SENS1:CORR:TYPE1?",
    couple_ports=("SOUR1:POW:PORT:COUP ON",),
    ports_in_turn=True,
    all_ports_at_each_point=None,
    cw_type=None,
    least_points=2,
    bandwidth="SENS1:BWID",
    output="OUTP:STAT",
    float32="FORM:DATA REAL32",
    float64="FORM:DATA REAL",
    binary_on_socket=False,
    hold=("TRIG:SOUR BUS", "INIT1:CONT ON"),
    trigger="TRIG:SING;*OPC?",
    read="CALC1:SEL:DATA:SDAT?",
    axis="SENS1:FREQ:DATA?",
    average_off=("SENS1:AVER:STAT OFF",),
    average_on=("SENS1:AVER:STAT ON", "SENS1:AVER:COUN {count}", "TRIG:AVER ON"),
    average_trigger="SENS1:AVER:CLE;:TRIG:SING;*OPC?",
    averaging="SENS1:AVER:STAT?",
    external=("INIT1:CONT OFF", "TRIG:SOUR EXT"),
    per_point="TRIG:POIN ON",
    per_sweep="TRIG:POIN OFF",
    rearm_s=50e-6,
    arm=("INIT1:IMM",),
    armed=Sign("TRIG:WAIT WAIT;*OPC?"),
    finished=Sign("TRIG:STAT?", "HOLD"),
    free_run=("TRIG:SOUR INT", "INIT1:CONT ON"),
)

# In the operation register, 16 is "measuring" and 32 "waiting for a trigger".
ENA = replace(
    COPPER_MOUNTAIN,
    binary_on_socket=True,
    rearm_s=200e-6,  # the E5071B's guide gives 150 µs of settling in zero span
    armed=Sign("STAT:OPER:COND?", r"\+?(32|48)"),
    finished=Sign("STAT:OPER:COND?", r"\+?0"),
)

DIALECTS = {
    "keysight-pna": PNA,
    "keysight-ena": ENA,
    "rs-znb": ROHDE_SCHWARZ,
    "rs-zva": ROHDE_SCHWARZ,
    "rs-znl": ROHDE_SCHWARZ,
    "copper-mountain": COPPER_MOUNTAIN,
}
