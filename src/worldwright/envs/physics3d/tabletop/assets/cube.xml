<mujoco model="cube">
  <worldbody>
    <body name="cube">
      <geom name="cube" type="box" size="0.02 0.02 0.02" mass="0.05" friction="0.5" solref="0.01 1"/>
    </body>
  </worldbody>
</mujoco>
