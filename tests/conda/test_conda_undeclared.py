"""A conda package can hold GPU code and yet declare no CUDA."""


def test_kernels_count_where_a_package_declares_no_cuda(channel, solve):
    channel.add("kerns", "1.0", "h0", {"lib/libkerns.so": "sm90.so"}, channel="lab")
    head = "channels: [lab, conda-forge]\n"
    result = solve("python=3.11", "kerns", gpu="T4", driver="580", head=head)
    assert result.code == 1
    assert "has no kernels for T4" in result.err
    assert solve(gpu="H100", driver="580").code == 0
