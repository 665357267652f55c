def write_shards(draft, folder, sizes, prefix="model"):
    return [shard.write(folder / name) for name, shard in draft.shards(sizes, prefix).items()]
