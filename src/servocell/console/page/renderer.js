// Lit triangles over a floor grid, in WebGL 2. Up is z, as in a URDF.

const FOCAL = 1 / Math.tan((16 * Math.PI) / 180);
const GRID_LINES = 10;
const XYZ = [[0.95, 0.35, 0.35], [0.35, 0.82, 0.5], [0.35, 0.6, 1]];

const VERTEX = `#version 300 es
uniform mat4 projection, view, frame;
in vec3 corner;
out vec3 seen, placed;
void main() {
  placed = (frame * vec4(corner, 1)).xyz;
  seen = (view * vec4(placed, 1)).xyz;
  gl_Position = projection * vec4(seen, 1);
}`;

// With a reach, it draws lines that fade with distance. Without, faces lit by their own slope.
const FRAGMENT = `#version 300 es
precision highp float;
uniform vec3 ink;
uniform float reach;
in vec3 seen, placed;
out vec4 pixel;
void main() {
  if (reach > 0.0) {
    pixel = vec4(ink, 1) * (1.0 - smoothstep(0.3, 1.0, length(placed.xy) / reach));
    return;
  }
  vec3 normal = normalize(cross(dFdx(seen), dFdy(seen)));
  float key = max(0.0, dot(normal, normalize(vec3(-0.5, 0.7, 0.6))));
  float fill = max(0.0, dot(normal, normalize(vec3(0.8, -0.1, 0.4))));
  pixel = vec4(ink * (0.3 + 0.68 * key + 0.16 * fill), 1);
}`;

// Without a GPU, smooth edges can hold the page up for longer than a jog's input lives.
function inSoftware() {
  const gl = document.createElement("canvas").getContext("webgl2");
  const info = gl?.getExtension("WEBGL_debug_renderer_info");
  return Boolean(info) && /swiftshader|llvmpipe|basic render/i.test(gl.getParameter(info.UNMASKED_RENDERER_WEBGL));
}

// Null without WebGL. If the browser takes the context away and back, `reload` is called.
export function createRenderer(canvas, reload) {
  const gl = canvas.getContext("webgl2", { antialias: !inSoftware() });
  if (!gl) return null;
  let program, grid, arms;
  let buffers = [];
  canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
  canvas.addEventListener("webglcontextrestored", () => {
    prepare();
    reload();
  });
  prepare();
  return { mesh, draw, forget };

  function prepare() {
    program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX], [gl.FRAGMENT_SHADER, FRAGMENT]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    gl.useProgram(program);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
    gl.enable(gl.BLEND);
    const n = GRID_LINES;
    const ticks = Array.from({ length: 2 * n + 1 }, (_, i) => i - n);
    grid = lines(ticks.flatMap((i) => [i, -n, 0, i, n, 0, -n, i, 0, n, i, 0]));
    arms = [[1, 0, 0], [0, 1, 0], [0, 0, 1]].map((end) => lines([0, 0, 0, ...end]));
    buffers = [];
  }

  function lines(corners) {
    const order = Uint32Array.from({ length: corners.length / 3 }, (_, i) => i);
    return mesh(new Float32Array(corners), order, gl.LINES);
  }

  function mesh(corners, order, mode = gl.TRIANGLES) {
    const array = gl.createVertexArray();
    gl.bindVertexArray(array);
    for (const [target, data] of [[gl.ARRAY_BUFFER, corners], [gl.ELEMENT_ARRAY_BUFFER, order]]) {
      buffers.push(gl.createBuffer());
      gl.bindBuffer(target, buffers.at(-1));
      gl.bufferData(target, data, gl.STATIC_DRAW);
    }
    gl.enableVertexAttribArray(0);
    gl.vertexAttribPointer(0, 3, gl.FLOAT, false, 0, 0);
    return { array, mode, count: order.length };
  }

  function forget() {
    for (const buffer of buffers.splice(0)) gl.deleteBuffer(buffer);
    gl.clear(gl.COLOR_BUFFER_BIT);
  }

  function draw({ centre, size, distance, yaw, pitch }, parts, triad) {
    const { width, height } = canvas;
    const [near, far, side] = [distance / 50, distance + 6 * size, Math.min(width, height)];
    const depth = [(far + near) / (near - far), -1, 0, 0, (2 * far * near) / (near - far), 0];
    const lens = [(FOCAL * side) / width, 0, 0, 0, 0, (FOCAL * side) / height, 0, 0, 0, 0, ...depth];
    const view = new DOMMatrix()
      .translate(0, 0, -distance)
      .rotateAxisAngle(1, 0, 0, pitch - 90)
      .rotateAxisAngle(0, 0, 1, -yaw)
      .translate(...centre.map((part) => -part));
    gl.viewport(0, 0, width, height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    setMatrix("projection", new DOMMatrix(lens));
    setMatrix("view", view);

    const spacing = size / 8;
    gl.disable(gl.DEPTH_TEST);
    paint({ mesh: grid, frame: scaled(spacing), ink: [0.2, 0.25, 0.32] }, GRID_LINES * spacing);
    paintTriad(scaled(2 * spacing), far);
    gl.enable(gl.DEPTH_TEST);
    for (const part of parts) paint(part, 0);
    gl.disable(gl.DEPTH_TEST);
    if (triad) paintTriad(triad.scale3d(1.2 * spacing), far);
  }

  function paintTriad(frame, reach) {
    arms.forEach((mesh, k) => paint({ mesh, frame, ink: XYZ[k] }, reach));
  }

  function paint({ mesh, frame, ink }, reach) {
    setMatrix("frame", frame);
    gl.uniform3fv(gl.getUniformLocation(program, "ink"), ink);
    gl.uniform1f(gl.getUniformLocation(program, "reach"), reach);
    gl.bindVertexArray(mesh.array);
    gl.drawElements(mesh.mode, mesh.count, gl.UNSIGNED_INT, 0);
  }

  function setMatrix(name, matrix) {
    gl.uniformMatrix4fv(gl.getUniformLocation(program, name), false, matrix.toFloat32Array());
  }
}

const scaled = (factor) => new DOMMatrix().scale3d(factor);
