// Places nodes so that distance on the screen follows distance in hops
// (stress majorization). The same network always gets the same picture.

const ROUNDS = 120;

/** layout returns a point for each of n nodes, about one unit from its neighbours. Edges are pairs of indexes. */
export function layout(n, edges) {
  const hops = distances(n, edges);
  return fabric(hops, edges) ?? spread(hops, edges);
}

// fabric draws a leaf-spine network as people do, with the spines on top. Distance
// in hops would put them all in the middle.
function fabric(hops, edges) {
  const side = (i) => hops[0][i] % 2;
  const [spines, leaves] = [0, 1].map((s) => [...hops.keys()].filter((i) => side(i) === s)).sort((a, b) => a.length - b.length);
  const meshed = edges.length > hops.length && edges.length >= 0.8 * spines.length * leaves.length;
  if (!meshed || edges.some(([a, b]) => side(a) === side(b))) return null;
  const rows = Math.ceil(leaves.length / 25);
  const width = Math.ceil(leaves.length / rows);
  const [top, bottom] = [-width / 5, width / 5];
  const points = [];
  spines.forEach((node, i) => (points[node] = [((i + 0.5) / spines.length - 0.5) * width * 0.7, top]));
  leaves.forEach((node, i) => (points[node] = [(i % width) - (width - 1) / 2, bottom - 0.8 * (rows - 1 - Math.floor(i / width))]));
  return points;
}

function spread(hops, edges) {
  const points = firstGuess(hops);
  for (let round = 0; round < ROUNDS && points.length > 1; round++) relax(points, hops);
  return straighten(level(points, edges), edges);
}

function distances(n, edges) {
  const next = Array.from({ length: n }, () => []);
  for (const [a, b] of edges) {
    next[a].push(b);
    next[b].push(a);
  }
  const hops = next.map((_, from) => {
    const row = Array(n).fill(-1);
    row[from] = 0;
    const queue = [from];
    for (const at of queue) {
      for (const to of next[at].filter((to) => row[to] < 0)) {
        row[to] = row[at] + 1;
        queue.push(to);
      }
    }
    return row;
  });
  const apart = Math.max(0, ...hops.map((row) => Math.max(...row))) + 1; // for nodes with no path between them
  return hops.map((row) => row.map((d) => (d < 0 ? apart : d)));
}

// firstGuess is classical scaling: the two main axes of the distances, by power iteration.
function firstGuess(hops) {
  const dot = (u, v) => u.reduce((sum, x, i) => sum + x * v[i], 0);
  const centre = (v) => {
    const mean = v.reduce((sum, x) => sum + x, 0) / v.length;
    return v.map((x) => x - mean);
  };
  const squares = hops.map((row) => row.map((d) => (-d * d) / 2));
  const axes = [];
  for (const seed of [1, 2]) {
    let axis = centre(hops.map((_, i) => Math.sin(seed * (i + 1) ** 2)));
    let size = 0;
    for (let round = 0; round < 40; round++) {
      axis = centre(squares.map((row) => dot(row, axis)));
      for (const other of axes) {
        const along = dot(axis, other.axis);
        axis = axis.map((x, i) => x - along * other.axis[i]);
      }
      size = Math.sqrt(dot(axis, axis));
      axis = axis.map((x) => (size > 1e-6 ? x / size : 0));
    }
    axes.push({ axis, scale: Math.sqrt(size) });
  }
  // The nudge parts nodes that have the same neighbours.
  return hops.map((_, i) => axes.map(({ axis, scale }, k) => axis[i] * scale + Math.sin(i * 2.4 + k * 1.6) / 1000));
}

function relax(points, hops) {
  points.forEach((p, i) => {
    let [x, y, total] = [0, 0, 0];
    points.forEach((q, j) => {
      if (i === j) return;
      const [dx, dy, want] = [p[0] - q[0], p[1] - q[1], hops[i][j]];
      const stretch = want / (Math.sqrt(dx * dx + dy * dy) || 1);
      const weight = 1 / (want * want);
      x += weight * (q[0] + dx * stretch);
      y += weight * (q[1] + dy * stretch);
      total += weight;
    });
    [p[0], p[1]] = [x / total, y / total];
  });
}

// level turns the picture so that most links are level or upright, it is wider
// than it is tall, and the first node is at the top left.
function level(points, edges) {
  let [cos, sin] = [0, 0];
  for (const [a, b] of edges) {
    const angle = 4 * Math.atan2(points[b][1] - points[a][1], points[b][0] - points[a][0]);
    cos += Math.cos(angle);
    sin += Math.sin(angle);
  }
  const turn = -Math.atan2(sin, cos) / 4;
  let turned = points.map(([x, y]) => [x * Math.cos(turn) - y * Math.sin(turn), x * Math.sin(turn) + y * Math.cos(turn)]);
  if (extent(turned, 1).size > extent(turned, 0).size) turned = turned.map(([x, y]) => [y, x]);
  const middle = [extent(turned, 0).middle, extent(turned, 1).middle];
  return turned.map((p) => p.map((v, k) => (v - middle[k]) * (turned[0][k] > middle[k] ? -1 : 1)));
}

// straighten lines up the rows and columns of a network whose links are all nearly level or upright.
function straighten(points, edges) {
  const along = ([a, b], k) => Math.abs(points[a][k] - points[b][k]);
  const across = (edge, k) => along(edge, k) < 0.4 * along(edge, 1 - k);
  if (!edges.every((edge) => across(edge, 0) || across(edge, 1))) return points;
  const [xs, ys] = [0, 1].map((k) => {
    const line = points.map((_, i) => [i]);
    for (const [a, b] of edges.filter((edge) => across(edge, k))) {
      const joined = [...new Set([...line[a], ...line[b]])];
      for (const i of joined) line[i] = joined;
    }
    return line.map((members) => members.reduce((sum, i) => sum + points[i][k], 0) / members.length);
  });
  return xs.map((x, i) => [x, ys[i]]);
}

function extent(points, axis) {
  const values = points.map((p) => p[axis]);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return { size: high - low, middle: (low + high) / 2 };
}

/** fit scales points to fill a box. It also returns the usual gap between nodes. */
export function fit(points, width, height, margin) {
  const room = [Math.max(1, width - 2 * margin), Math.max(1, height - 2 * margin)];
  const most = room.map((pixels, k) => Math.min(pixels / extent(points, k).size, width / 4));
  const scale = most.map((s, k) => Math.min(s, 2.5 * most[1 - k]));
  const centre = [width / 2, height / 2 - margin / 3]; // the labels hang below
  const placed = points.map((p) => p.map((v, k) => Math.round(centre[k] + v * scale[k])));
  const nearest = placed.map((p) => Math.min(width, ...placed.filter((q) => q !== p).map((q) => Math.hypot(p[0] - q[0], p[1] - q[1]))));
  const gap = nearest.sort((a, b) => a - b)[nearest.length >> 2];
  separate(placed, 0.8 * gap);
  return { placed, gap };
}

function separate(points, least) {
  for (let round = 0; round < 10; round++) {
    points.forEach((p, i) => points.slice(0, i).forEach((q) => {
      const distance = Math.hypot(p[0] - q[0], p[1] - q[1]);
      if (distance >= least) return;
      const push = [0, 1].map((k) => ((distance ? (p[k] - q[k]) / distance : k) * (least - distance)) / 2);
      push.forEach((by, k) => ([p[k], q[k]] = [p[k] + by, q[k] - by]));
    }));
  }
}
