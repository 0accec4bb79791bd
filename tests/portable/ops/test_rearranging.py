"""Joining, repeating, flipping, and the diagonals of matrices."""

from expressions import check, check_refused, each


@each("""
    torch.cat([x, y]); torch.cat((x, column, x), -1); torch.cat([empty, x])
    torch.cat([row[:0], x], 1); torch.cat([x]); torch.concatenate([x.t(), square], axis=1)
    torch.cat([index, x]); torch.stack([x, y]); torch.stack([x, y, x], -1)
    torch.stack([point, point]); torch.stack([empty]); torch.hstack([row, point])
    torch.hstack([x, column]); torch.vstack([x, row]); torch.dstack([x, y])
    torch.dstack([row, row]); torch.meshgrid(row, vector, point, indexing="ij")
    torch.meshgrid([row, vector], indexing="xy"); torch.meshgrid(row, indexing="xy"); x.flip(0)
    x.flip(0, 1); torch.flip(block, dims=[-1, 0]); x.flip([]); point.flip(0); empty.flip(1)
    x.roll(1); x.roll(-5, 1); block.roll((1, 2), (0, 2)); x.t().roll(3); point.roll(2)
    empty.roll(1, 0); x.repeat(2, 3); x.repeat((2, 1, 2)); x.t().repeat(1, 2); x.repeat(0, 1)
    point.repeat(3); point.repeat(()); x.tile(2); torch.tile(x, (2, 1, 2)); empty.repeat(2, 2)
    column.repeat(1, 4); x.repeat_interleave(2); x.repeat_interleave(3, dim=0)
    x.repeat_interleave(picks, 0, output_size=4); x.repeat_interleave(picks[0], -1)
    x.repeat_interleave(0, 1); point.repeat_interleave(2); x.repeat_interleave(picks * 0, 0)
    empty.repeat_interleave(picks[:0], 0); x.tril(); x.tril(-1); block.triu(1)
    x.tril(2**63 - 1); x.tril(-(2**62)); x.triu(2**62); x.triu(1 - 2**62)
    x.t().triu(diagonal=-1); empty.tril(); (x * 1).triu_(2); row.diag(); row.diag(-2); x.diag()
    x.diag(2); x.diag(9); x.trace(); empty.trace(); x.diag_embed(); x.diag_embed(1, 0, 2)
    x.diag_embed(-1, 2, 0)
""")
def test_values_and_derivatives(expression):
    check(expression)


@each("""
    torch.cat([mask, index]); torch.stack([x.half(), index]); torch.cat([x, y], out=torch.empty(0))
    torch.repeat_interleave(picks); odd.tril(); mask.triu(); mask.flip(1); index.int().trace()
    x.flip([]).zero_(), x.repeat(1, 1).zero_(), x.roll(0).zero_(), x.diag().zero_(), x
    torch.cat([x]).zero_(), torch.stack([x]).zero_(), x.flip(0).zero_(), x.tril(9).zero_(), x
    x.repeat_interleave(1, 0).zero_(), x.cumsum(0).zero_(), x.diff(0).zero_(), x
""")
def test_values_and_fresh_memory(expression):
    check(expression, order=0)


@each("""
    x.t().flip(0); x.t().repeat(1, 1); x.t().tril(); x.t().roll(1, 0); torch.cat([x.t(), y.t()])
    torch.cat([block[None].contiguous(memory_format=torch.channels_last)] * 2, 1)
    torch.meshgrid(row, vector, indexing="xy"); x.t().repeat_interleave(2, 0)
""")
def test_strides(expression):
    check(expression, order=0, strides=True)


@each("""
    torch.cat([]); torch.cat(x); torch.cat([x, 1]); torch.cat([x, row]); torch.cat([x, column])
    torch.cat([point]); torch.cat([x, y], 2); torch.stack([]); torch.stack([x, column])
    torch.stack([x], 3); torch.hstack([]); torch.vstack([x, vector])
    torch.meshgrid(x, indexing="ij"); torch.meshgrid(row, picks, indexing="ij")
    torch.meshgrid(row, indexing="ji"); x.flip(2); x.flip(0, 0); x.flip(); x.roll((1, 2))
    x.roll(1, (0, 1)); x.roll(1, 2); x.repeat(2); x.repeat(-1, 1); x.repeat(1.5, 1)
    x.repeat_interleave(-1); x.repeat_interleave(picks, 1); x.repeat_interleave(-picks, 0)
    x.repeat_interleave(picks, 0, output_size=3); x.repeat_interleave(vector, 0); row.tril()
    x.triu(0.5); block.diag(); row.trace(); x.diag_embed(0, 1, 1)
""")
def test_refusals(expression):
    check_refused(expression)
