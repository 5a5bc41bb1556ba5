// The device that ran the model: what it left to the CPU, and where it departs from the CPU.

function describeTransfers({ transferred_bytes: bytes, transfer_ms: ms }) {
  return bytes > 0 ? `${describeBytes(bytes)} in ${readable(ms)} ms` : "nothing";
}

function placementParts(device) {
  if (!device.cpu_steps) {
    return null;
  }
  const share = isAbsent(device.mac_share) ? ""
    : `It did ${describeShare(device.mac_share)} of the MACs. `;
  return [
    html("p", {}, device.cpu_steps.length === 0 ? "Every node ran there. " : share,
      `A run takes ${counted(device.submissions, "submission")}, `,
      `and transfers ${describeTransfers(device)}.`),
    device.cpu_steps.length > 0 && plainTable([
      { title: "On the CPU", cell: (step) => step.nodes.join(", ") },
      { title: "Kernel", cell: (step) => step.kernel },
      { title: "Time", isNumber: true, cell: (step) => `${readable(step.ms)} ms` },
      { title: "Transfers", isNumber: true, cell: describeTransfers },
    ], device.cpu_steps),
  ];
}

function rehearsalParts({ outputs, sample, departures, unchecked_tensors: unchecked }) {
  const [worst] = readOutputs(outputs);
  return [
    worst && html("p", {}, `Rehearsed on the CPU, ${worst.message}.`),
    departures && html("p", {}, `On ${sample}, `,
      departures.length === 0 ? "no single node departs" : "the device departs",
      " from the CPU by more than rounding.",
      unchecked > 0 &&
        ` That leaves out ${counted(unchecked, "tensor")} computed from a NaN or an infinity.`),
    (departures ?? []).map(({ node, detail, message }) =>
      [html("h3", {}, `${node} (${detail})`), paragraphs(message)]),
  ];
}

function deviceSection({ report: { device, rehearsal } }) {
  return device && device.kind !== "cpu" && section("Device", "The device",
    html("div", { class: "card prices" },
      html("p", {}, html("code", {}, device.id), ` is ${device.name}, with ${device.driver}.`,
        device.kind === "software" &&
          " It is a software driver, so its speed and its results say nothing of a real GPU's."),
      placementParts(device), rehearsal && rehearsalParts(rehearsal)));
}
