"""Selectors with their results on one device, which a conformance test confirms."""

from rebalance.placement.devices.cel.evaluation import SelectorError, selects
from tests.harness.devices import DRIVER, OWN, DeviceCluster, gpu
from tests.inputs import from_objects

_TEXTS = {
    "model": "NVIDIA A100-SXM4-40GB",
    "cuda": "v12.04",
    "modes": "mig,mps",
    "net": "10.1.2.3/24",
}
DEVICE = gpu(0)
DEVICE["attributes"] |= {name: {"string": text} for name, text in _TEXTS.items()}
DEVICE["attributes"] |= {"cores": {"int": 108}, "ecc": {"bool": True}}
DEVICE["capacity"] |= {"share": {"value": "1.5"}, "cache": {"value": "1.5Gi"}}


def _lines(text):
    """In each line, @ stands for the device's attributes and $$ for its capacities."""
    spelled = text.replace("@", f"{OWN}.").replace("$$", f"device.capacity['{DRIVER}'].")
    return [line.strip() for line in spelled.strip().splitlines()]


_TRUE = r"""
    sets.contains(['A100', 'H100'], [string(@productName)])
    sets.intersects(@modes.split(','), ['mps']) && sets.equivalent([1, 1, 2], [2, 1])
    @model.find('[0-9]+GB') == '40GB' && @model.find('H[0-9]') == ''
    @model.find('([A-Z])([[:digit:]]+)') == 'A100' && 'é1'.find('\\pL') == 'é'
    @model.findAll('[0-9]+') == ['100', '4', '40'] && @model.findAll('[0-9]+', 1) == ['100']
    'baaac'.findAll('a*') == ['', 'aaa', ''] && 'aa'.findAll('^a') == ['a']
    'é'.findAll('') == ['', ''] && 'a'.findAll('a', 0) == [] && 'a\n'.find('a$') == ''
    semver(@cuda, true) == semver('12.4.0') && isSemver('1', true) && !isSemver('1', false)
    semver('01.00.00-rc.1+a', true) == semver('1.0.0-rc.1') && !isSemver('1.2-rc', true)
    !isSemver('01.0.0') && !isSemver('1.0.0-01') && !isSemver('1.0.0-a..b') && !isSemver('', true)
    semver('1.0.0-2').isLessThan(semver('1.0.0-10')) && isSemver('1.2.-rc', true)
    semver('1.0.0-a').compareTo(semver('1.0.0')) == -1 && @driverVersion.minor() == 126
    $$memory.asApproximateFloat() == 42949672960.0 && $$share.asApproximateFloat() == 1.5
    $$memory.asApproximateFloat() > 1000 && 1 < 1.5 && 2u >= 1
    quantity('0.3').asApproximateFloat() == 0.30000000000000004
    $$memory.add(1).asInteger() == 42949672961 && $$memory.sub(1).isLessThan($$memory)
    $$memory.add(quantity('1Gi')) == quantity('41Gi') && 1 == $$share.add(1).compareTo($$share)
    sign($$memory) == 1 && sign($$share.sub(2)) == -1 && sign(quantity('0')) == 0
    $$cache.isInteger() && !$$share.isInteger() && quantity('1.5k').asInteger() == 1500
    !quantity('2.5Gi').isInteger() && !quantity('1000m').isInteger()
    !quantity('100Ti').isInteger() && quantity('99Ti').isInteger() && !quantity('10E').isInteger()
    !$$share.add(quantity('500m')).isInteger() && !$$memory.sub(quantity('0.5Gi')).isInteger()
    quantity('1u').isLessThan(quantity('2u')) && quantity('10E').isLessThan(quantity('20E'))
    quantity('1Ki') == quantity('1024') && quantity('0.1n') == quantity('1n')
    isQuantity('Gi') && isQuantity('1e3') && !isQuantity(' 1') && !isQuantity('1K')
    [80, 108, 108].indexOf(@cores) == 1 && [1, 2, 1].lastIndexOf(1) == 2
    [1].indexOf(@ecc) == -1 && [[1], [2]].indexOf([2]) == 1 && @model.indexOf('A1') == 7
    [quantity('1Gi'), quantity('40960Mi')].indexOf($$memory) == 1
    [int(@cores), 2].sum() == 110 && [0.5, 1.0].sum() == 1.5 && [1, 1, 2].isSorted()
    [3, 1, 2].min() == 1 && [0.5, 1.5].max() == 1.5 && ![2, 1].isSorted()
    [1, 2].first().value() == 1 && ![1].filter(n, n > 1).last().hasValue()
    device.capacity['gpu.nvidia.com'].all(name, amount, sign(amount) > 0 && name != '')
    ['a', 'b'].exists(i, s, i == 1 && s == 'b') && {'a': 1, 'b': 2}.existsOne(k, n, n == 2)
    [5, 6].exists_one(i, n, n == 6) && size('exists_one(a, b,') == 16 && [1].exists_one(n, n > 0)
    [5, 6].transformList(i, n, i > 0, n + i) == [7] && [5].transformMap(i, n, n + 1) == {0: 6}
    {'a': 'b'}.transformMapEntry(k, v, {v: k}) == {'b': 'a'}
    @?cores.optMap(n, n + 1).orValue(0) == 109 && [?@?absent, ?@?cores].size() == 1
    cel.bind(name, @model.lowerAscii(), name.substring(7, 11) == 'a100' && name.charAt(0) == 'n')
    '%s-%d'.format([string(@productName), int(@cores)]) == 'A100-108' && strings.quote('a') == '"a"'
    cidr('10.0.0.0/8').containsCIDR(string(@net)) && cidr(@net).containsIP('10.1.2.200')
    cidr(@net).ip() == ip('10.1.2.3') && cidr(@net).masked() == cidr('10.1.2.0/24')
    cidr(@net).prefixLength() == 24 && !(cidr(@net) == cidr(@net).masked())
    !cidr('::/0').containsIP(ip('10.0.0.1')) && !cidr('::/0').containsCIDR(cidr(@net))
    !isIP('::ffff:1.2.3.4') && !isIP('fe80::1%a') && !isIP('01.2.3.4') && !isCIDR('1.0.0.0/08')
    ip('10.0.0.1').isGlobalUnicast() && ip('::1').isLoopback() && ip('::').family() == 6
    ip('ff12::1').isLinkLocalMulticast() && ip('169.254.0.1').isLinkLocalUnicast()
    ip.isCanonical('2001:db8::a') && !ip.isCanonical('2001:DB8::A') && ip('::').isUnspecified()
    has(device.attributes.absent) && device.capacity[?'absent.io'].hasValue()
    size(device.attributes) == 2 && device.attributes[?'absent.io'].?x.orValue(true)
    quantity(@model) == $$memory || true
"""
_FALSE = r"""
    sets.contains(@modes.split(','), ['mig', 'vgpu'])
    @model.find('[0-9]+GB') == '80GB'
    semver(@cuda, true).isGreaterThan(semver('12.10', true))
    $$memory.asApproximateFloat() >= 80e9
    [132].indexOf(@cores) >= 0
    device.capacity['gpu.nvidia.com'].all(name, amount, amount.isInteger())
    cidr(@net).containsCIDR('10.1.0.0/16')
"""
_FAILING = r"""
    semver(@cuda).major() == 12
    $$share.asInteger() == 1
    quantity('1.0').asInteger() == 1
    quantity('41Gi') == $$memory.add(quantity('1Gi'))
    @model.find('(?=' + 'A)') == ''
    @model.find('\\' + 'C') == 'N'
    @cores.find('1') == '1'
    string(@driverVersion) != ''
    @driverVersion == 580
    [1].filter(n, n > 1).min() == 0
    [9223372036854775807, 1, -2].sum() > 0
    [1, 2].transformMapEntry(i, n, {'a': n}).size() == 1
    ip(@net).family() == 4
"""
# These are true in Kubernetes, and refused here.
_REFUSED = r"""
    url('https://example.com/a').getHost() == 'example.com'
    !format.dns1123Label().validate('a').hasValue()
    optional.unwrap([optional.of(1)]) == [1]
    [optional.of(1)].unwrapOpt() == [1]
    string(ip('10.0.0.1')) == '10.0.0.1'
    '%.1f'.format([1.5]) == '1.5'
    '%s'.format([['a']]) == '["a"]'
    'ab'.lastIndexOf('b', 2) == -1
    size(device.attributes) == 2 && has(device.attributes.absent)
    cel.bind(a, device.attributes, a.all(d, m, size(m) > 0) && !has(a['absent.io'].x))
    [duration('1s')].sum() == duration('1s')
    quantity('1.5Gi').add(1).isGreaterThan(quantity('1'))
    $$memory.isGreaterThan(quantity('2.5Gi')) && !$$memory.isInteger()
"""
# The API server takes these from 1.35, so no real scheduler has judged them.
_TRUE_LATER = r"""
    [2, 1, 2].distinct().sort() == [1, 2] && [[1], [2]].flatten().reverse() == [2, 1]
    lists.range(4).slice(1, 3) == [1, 2] && ['bb', 'a'].sortBy(s, size(s)) == ['a', 'bb']
"""
# No API server takes these, but a manifest may have them.
_INVALID = r"""
    $$memory > quantity('1Gi')
    @driverVersion >= semver('1.0.0')
    $$memory.sign() == 1
    $$memory.isLessThan(@driverVersion)
    1 < 2.0 || absent(1)
    lists.range(1000000).distinct().size() > 0
    quantity('1e999999999') == $$memory
"""

FAILS = "fails"
RESULTS = {
    **dict.fromkeys(_lines(_TRUE), True),
    **dict.fromkeys(_lines(_FALSE), False),
    **dict.fromkeys(_lines(_FAILING), FAILS),
}
REFUSED, TRUE_LATER, INVALID = map(_lines, (_REFUSED, _TRUE_LATER, _INVALID))


def our_results(expressions):
    cluster = DeviceCluster()
    cluster.publish(cluster.node("only"), {"devices": [DEVICE]})
    (device,) = from_objects(cluster.objects).resource_slices[0].devices

    def result(expression):
        try:
            return selects(expression, device)
        except SelectorError:
            return FAILS

    return {each: result(each) for each in expressions}
