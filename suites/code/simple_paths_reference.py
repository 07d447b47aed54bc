def simple_paths(graph, start, end):
    found, waiting = [], [[start]]
    while waiting:
        path = waiting.pop()
        if path[-1] == end:
            found.append(path)
        else:
            waiting += [[*path, node] for node in graph.get(path[-1], []) if node not in path]
    return sorted(found, key=lambda path: (len(path), path))
